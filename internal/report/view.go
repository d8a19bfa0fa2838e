package report

import (
	"compress/gzip"
	"encoding/base64"
	"encoding/binary"
	"encoding/json"
	"errors"
	"slices"
	"strings"

	"github.com/gocompile/gocompile/graph"
)

// view is one graph as the page's script reads it; page.js declares the same types. Rows, and blocks
// of memory, are tied to the source by tags: a tag is a position in Tags, and 0 has no places.
type view struct {
	Places   []graph.Pos `json:"places"`
	Tags     [][]int     `json:"tags"` // positions in Places
	Columns  []column    `json:"columns"`
	Timeline timeline    `json:"timeline"`

	placeOf map[graph.Pos]int
	tagOf   map[string]int
}

// packedView is a view as gzipped JSON in URL-safe base64. A large model's listings run to tens of
// megabytes, and repeat themselves layer after layer.
type packedView struct {
	data   string
	places []graph.Pos
	err    error
}

func (p *plan) pack() packedView {
	p.packOnce.Do(func() {
		v := &view{Places: []graph.Pos{}, Tags: [][]int{{}}, placeOf: map[graph.Pos]int{}, tagOf: map[string]int{"": 0}}
		v.addColumns(p)
		v.Timeline = v.timelineOf(p.program())

		var text strings.Builder
		encoder := base64.NewEncoder(base64.URLEncoding, &text)
		zipper, err := gzip.NewWriterLevel(encoder, gzip.BestSpeed)
		if err == nil {
			err = errors.Join(json.NewEncoder(zipper).Encode(v), zipper.Close(), encoder.Close())
		}
		p.packed = packedView{text.String(), v.Places, err}
	})
	return p.packed
}

// tag returns the tag for a set of places, of which any may be nil.
func (v *view) tag(positions ...*graph.Pos) int {
	var places []int
	for _, pos := range positions {
		if pos == nil || pos.File == "" {
			continue
		}
		place, known := v.placeOf[*pos]
		if !known {
			place = len(v.Places)
			v.placeOf[*pos], v.Places = place, append(v.Places, *pos)
		}
		places = append(places, place)
	}
	slices.Sort(places)
	var key []byte
	for _, place := range places {
		key = binary.AppendUvarint(key, uint64(place))
	}
	tag, known := v.tagOf[string(key)]
	if !known {
		tag = len(v.Tags)
		v.tagOf[string(key)], v.Tags = tag, append(v.Tags, places)
	}
	return tag
}
