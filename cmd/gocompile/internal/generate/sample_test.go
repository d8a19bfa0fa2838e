package generate

import (
	"math"
	"testing"
)

func TestDrawsFollowTheirProbabilities(t *testing.T) {
	var logits []float32
	for _, p := range []float64{0.1, 0.5, 0, 0.01, 0.39} {
		logits = append(logits, float32(math.Log(p)))
	}
	for how, want := range map[Sampling][5]float64{
		{Temperature: 0, TopP: 1}:             {0, 1, 0, 0, 0},
		{Temperature: 1e-300, TopP: 1}:        {0, 1, 0, 0, 0},
		{Temperature: 1, TopP: 1}:             {0.1, 0.5, 0, 0.01, 0.39},
		{Temperature: 0.5, TopP: 1}:           {0.0243, 0.6065, 0, 0.0002, 0.369},
		{Temperature: 1, TopK: 2, TopP: 1}:    {0, 0.5618, 0, 0, 0.4382},
		{Temperature: 1, TopK: 4, TopP: 1}:    {0.1, 0.5, 0, 0.01, 0.39},
		{Temperature: 1, TopK: 9, TopP: 0.9}:  {0.101, 0.505, 0, 0, 0.394},
		{Temperature: 1, TopP: 0.55}:          {0, 0.5618, 0, 0, 0.4382},
		{Temperature: 1, TopK: 2, TopP: 0.55}: {0, 1, 0, 0, 0},
	} {
		const draws = 20000
		var got [5]float64
		s := newSampler(how)
		for range draws {
			id, err := s.draw(logits)
			if err != nil {
				t.Fatal(err)
			}
			got[id] += 1.0 / draws
		}
		for id, p := range want {
			if math.Abs(got[id]-p) > 4*math.Sqrt(p*(1-p)/draws)+1e-9 {
				t.Errorf("%+v: drew %v, want %v", how, got, want)
			}
		}
	}
}

func TestLogitsMustBeFinite(t *testing.T) {
	for _, bad := range []float64{math.NaN(), math.Inf(1)} {
		if _, err := newSampler(Sampling{TopP: 1}).draw([]float32{1, float32(bad), 2}); err == nil {
			t.Errorf("a logit of %v is no error", bad)
		}
	}
}
