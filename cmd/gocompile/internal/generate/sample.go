package generate

import (
	"cmp"
	"errors"
	"math"
	"math/rand/v2"
	"slices"
)

// Sampling says how a token is drawn. Its settings apply in the order of its fields, as in transformers.
type Sampling struct {
	Temperature float64 // divides the logits; 0 takes the likeliest token
	TopK        int     // keeps so many of the likeliest tokens, or with 0 all
	TopP        float64 // keeps the fewest of those that together have this share of their probability
	Seed        uint64
}

type sampler struct {
	Sampling
	random    *rand.Rand
	all, kept []candidate // scratch
}

// A candidate's weight is its probability, relative to the likeliest token's.
type candidate struct {
	id     int
	weight float64
}

func newSampler(s Sampling) *sampler {
	return &sampler{Sampling: s, random: rand.New(rand.NewPCG(s.Seed, 0))}
}

func (s *sampler) draw(logits []float32) (int, error) {
	top := float64(slices.Max(logits))
	if math.IsNaN(top) || math.IsInf(top, 0) {
		return 0, errors.New("the model's logits are not finite: its weights are damaged, or overflow their dtype")
	}
	if s.Temperature == 0 {
		return slices.Index(logits, float32(top)), nil
	}
	s.all = s.all[:0]
	for id, logit := range logits {
		s.all = append(s.all, candidate{id, math.Exp((float64(logit) - top) / s.Temperature)})
	}
	kept := s.truncate()
	return kept[reach(kept, s.random.Float64()*mass(kept))].id, nil
}

// truncate applies TopK and TopP.
func (s *sampler) truncate() []candidate {
	switch {
	case s.TopK > 0 && s.TopK < len(s.all):
		kept := s.likeliest(func(kept []candidate) bool { return len(kept) >= s.TopK })[:s.TopK]
		return kept[:1+reach(kept, s.TopP*mass(kept))]
	case s.TopP < 1:
		share := s.TopP * mass(s.all)
		kept := s.likeliest(func(kept []candidate) bool { return mass(kept) >= share })
		return kept[:1+reach(kept, share)]
	}
	return s.all
}

// likeliest returns enough of the heaviest candidates, in order. Sorting a whole vocabulary
// would take as long as a small model's forward pass.
func (s *sampler) likeliest(enough func([]candidate) bool) []candidate {
	for floor := 1.0 / 16; ; floor *= floor {
		s.kept = s.kept[:0]
		for _, c := range s.all {
			if c.weight >= floor {
				s.kept = append(s.kept, c)
			}
		}
		if floor == 0 || enough(s.kept) {
			slices.SortFunc(s.kept, func(a, b candidate) int { return cmp.Or(cmp.Compare(b.weight, a.weight), a.id-b.id) })
			return s.kept
		}
	}
}

func mass(candidates []candidate) (sum float64) {
	for _, c := range candidates {
		sum += c.weight
	}
	return sum
}

// reach returns the index at which the running sum of weights reaches a target. It never stops at a weight of 0.
func reach(candidates []candidate, target float64) (last int) {
	sum := 0.0
	for i, c := range candidates {
		if c.weight == 0 {
			continue
		}
		if sum, last = sum+c.weight, i; sum >= target {
			break
		}
	}
	return last
}
