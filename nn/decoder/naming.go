package decoder

import (
	"fmt"
	"strings"
)

// This file relates the model's own names, which are those of transformers' text model in memory, to a checkpoint's.

// A naming is where a checkpoint has the text model: what replaces "model.", and what precedes "lm_head".
type naming struct{ body, head string }

var (
	textOnly = naming{body: "model."}
	// wholeInside and bodyInside are the two ways of multimodal models.
	wholeInside = naming{body: "language_model.model.", head: "language_model."}
	bodyInside  = naming{body: "model.language_model."}

	namings = []naming{wholeInside, bodyInside, textOnly}
)

// of returns the checkpoint's name for one of the model's own.
func (n naming) of(own string) string {
	if rest, ok := strings.CutPrefix(own, textOnly.body); ok {
		return n.body + rest
	}
	return n.head + own
}

// ownName undoes any naming.
func ownName(stored string) string {
	if rest, ok := strings.CutPrefix(stored, bodyInside.body); ok {
		return textOnly.body + rest
	}
	return strings.TrimPrefix(stored, wholeInside.head)
}

// A placement says which of a checkpoint's tensors hold a weight.
type placement struct {
	names []string
	// apart says that the weight is a stack, and that they are its matrices' runs of rows in turn. Otherwise each is all of it.
	apart bool
}

// placements returns the ways in which a checkpoint may hold a weight. The first is how transformers saves it.
func (m *Model) placements(own string, shape []int, n naming) []placement {
	stored := own
	for end := range len(own) {
		if prefix, ok := m.renamed[own[:end]]; ok {
			stored = prefix + own[end:]
		}
	}
	var ways []placement
	if layers := m.apart[own]; layers != nil {
		p, experts := placement{apart: true}, n.of(stored[:strings.LastIndexByte(stored, '.')])
		for expert := range shape[0] {
			for _, layer := range layers {
				p.names = append(p.names, fmt.Sprintf("%s.%d.%s.weight", experts, expert, layer))
			}
		}
		ways = append(ways, p)
	}
	return append(ways, placement{names: []string{n.of(stored)}}, placement{names: []string{n.of(own)}})
}

// shapeOfEach returns that of each stored tensor, given the weight's.
func (p placement) shapeOfEach(weight []int) []int {
	if p.apart {
		return []int{weight[0] * weight[1] / len(p.names), weight[2]}
	}
	return weight
}
