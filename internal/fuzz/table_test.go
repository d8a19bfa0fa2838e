package fuzz

import (
	"flag"
	"math"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/gocompile/gocompile/tensor"
	"github.com/gocompile/gocompile/trace"
)

// This file takes the operations one at a time, in the reference interpreter and on floats that never tie.

var variants = flag.Int("variants", 1, "multiplies the times that each operation is tried on its own")

// trial is one use of an operation.
type trial struct {
	operation
	seed  uint64
	dtype tensor.DType
}

func forEachTrial(t *testing.T, test func(t *testing.T, c trial) *machine) {
	for _, op := range operations {
		if op.acts || op.nests || op.name == "Detach" {
			continue
		}
		t.Run(op.name, func(t *testing.T) {
			applied := false
			for seed := range *variants * min(op.weight+1, 8) {
				// Fused attention and grouped products have no f64.
				m := test(t, trial{op, uint64(seed), []tensor.DType{tensor.F64, tensor.F32}[seed%2]})
				applied = applied || m != nil && strings.Contains(m.listing.String(), "-> v")
			}
			if !applied {
				t.Error("no trial gave a value")
			}
		})
	}
}

// run calls body with a machine that has no values yet, and a function that applies the operation.
func (c trial) run(m *machine, body func(apply func())) {
	m.continuous, m.taped, m.numbers, m.precision = true, true, c.numbers, precision{c.dtype, c.dtype, tensor.F32}
	m.call, m.state = call{sizes: [4]int{4, 3, 2, 3}, offset: int(c.seed % 3), factor: 0.75}, *rand.NewPCG(c.seed, 1)
	m.random = rand.New(&m.state)
	tensor.Seed(c.seed)
	m.choices = generate(8, func() uint8 { return uint8(m.random.Uint32()) })
	trace.NewFunction(trace.Config{Reference: true}).Call(func() {
		body(func() { m.attempt(c.operation) })
	})
}

// slope returns the derivative of a loss along the leaves' own values, of which it is a function.
func (m *machine) slope(loss value) value {
	total := tensor.Zeros(tensor.F64)
	if loss.RequiresGrad() {
		for i, grad := range tensor.Gradients(loss, m.leaves...) {
			total = total.Add(grad.Mul(m.leaves[i].Detach().Scale(1 / (1 + m.stretch))).Sum())
		}
	}
	return total
}

func TestEachOperationsGradientsMatchDifferences(t *testing.T) {
	forEachTrial(t, func(t *testing.T, c trial) *machine {
		const orders = 3
		derivatives := func(stretch float64, orders int) (found []float64, m *machine) {
			m = &machine{stretch: stretch}
			c.run(m, func(apply func()) {
				m.values = []value{m.source(c.dtype, []int{2, 4, 3}[c.seed/2%2:], 0, true)}
				apply()
				all := []value{m.weighted(m.values[len(m.values)-1].To(tensor.F64).Scale(0.25).Sin())}
				for range orders {
					all = append(all, m.slope(all[len(all)-1]))
				}
				found = tensor.ToSlice[float64](tensor.Stack(0, all...))
			})
			return found, m
		}
		step, limit := 0x1p-20, 1e-6
		if c.dtype == tensor.F32 {
			if step, limit = 0x1p-9, 1e-2; c.numbers == exact {
				return nil // so long a step may cross a kink
			}
		}
		got, m := derivatives(0, orders)
		above, _ := derivatives(step, orders-1)
		below, _ := derivatives(-step, orders-1)
		for order := 1; order <= orders; order++ {
			want := (above[order-1] - below[order-1]) / (2 * step)
			if !(math.Abs(got[order]-want) <= limit*(1+magnitude(got))) {
				t.Fatalf("seed %d: derivative %d is %v, want %v%s", c.seed, order, got[order], want, &m.listing)
			}
		}
		return m
	})
}

func TestEachOperationsVMapMatchesALoop(t *testing.T) {
	forEachTrial(t, func(t *testing.T, c trial) *machine {
		run := func(plain bool) *machine {
			m := &machine{plain: plain}
			c.run(m, func(apply func()) {
				xs := []value{m.source(c.dtype, []int{2, 3, 4, 3}, 0, true), m.source(c.dtype, []int{2, 3, 3}, 0, true), m.source(c.dtype, []int{2, 4, 3}, 0, true)}
				// Each sample gives its result, and its own gradients for all that the samples share.
				y := m.mapped(xs[:2+c.seed/2%2], func() {
					apply()
					parts := []value{m.values[len(m.values)-1].To(c.dtype)}
					if loss := m.weighted(parts[0].Square()); loss.RequiresGrad() {
						parts = append(parts, tensor.Gradients(loss, m.leaves...)...)
					}
					for i, part := range parts {
						parts[i] = part.Flatten(0, -1)
					}
					m.values = append(m.values, tensor.Cat(0, parts...))
				})
				m.backward(y)
				m.observe("the results", y)
				for _, x := range m.sources {
					m.observe("a gradient", x.Grad())
				}
			})
			return m
		}
		got, want := run(false), run(true)
		limit := map[tensor.DType]float64{tensor.F64: 1e-6, tensor.F32: 1e-4}[c.dtype]
		if err := compare(got.seen, want.seen, func(observation) float64 { return limit }); err != nil {
			t.Fatalf("seed %d: %v%s", c.seed, err, &got.listing)
		}
		return got
	})
}
