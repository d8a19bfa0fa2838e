package passes

import (
	"slices"
	"strings"
	"testing"

	"github.com/gocompile/gocompile/graph"
	"github.com/gocompile/gocompile/graph/kernel"
)

func TestVerifierFindsFaultySchedules(t *testing.T) {
	g, err := graph.Parse(`
		%x = input f32[4,4]
		%ok = input bool[] index=1
		%culprit = input i64[] index=2
		%c = check %ok %culprit
		%a = matmul f32[4,4] %x %x
		%b = matmul f32[4,4] %a %x
		%d = matmul f32[4,4] %b %a
		%new = neg f32[4,4] %d
		write 0 %new`)
	if err != nil {
		t.Fatal(err)
	}
	for want, spoil := range map[string]func(s *schedule){
		"has not been written":        func(s *schedule) { s.launches[1], s.launches[2] = s.launches[2], s.launches[1] },
		"does not fit its buffer":     func(s *schedule) { s.launches[1][0].operands[0].layout.Offset++ },
		"does not walk its space":     func(s *schedule) { s.launches[1][0].space = []int{4, 4, 3} },
		"follows a write to an input": func(s *schedule) { s.launches = append(s.launches[1:], s.launches[0]) },
		"or a newer value, writes":    func(s *schedule) { s.launches = append(s.launches, s.launches[1]) },
		"that it, or a newer value":   func(s *schedule) { s.launches[1] = slices.Concat(s.launches[1], s.launches[2]) },
		"another has taken": func(s *schedule) {
			for id, b := range s.buffers {
				if b.Place == kernel.Arena {
					s.buffers[id].At = 0
				}
			}
		},
	} {
		s := schedule{graph: g}
		Options{Verify: true}.run(compiling, &s)
		spoil(&s)
		if err := s.verify(); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error with %q", err, want)
		}
	}
}
