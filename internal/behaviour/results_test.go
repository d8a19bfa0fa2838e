package behaviour

import (
	"fmt"
	"testing"

	"github.com/gocompile/gocompile"
	"github.com/gocompile/gocompile/tensor"
)

func TestResultsOfEarlierCallsStay(t *testing.T) {
	for _, n := range []int{2, 1000} { // on Go's heap, and in the pool
		matchesEager(t, func(r *trial) {
			total := tensor.Zeros(tensor.F32, n)
			f := jit(r, func(x *tensor.Tensor) *tensor.Tensor { return total.AddInPlace(x).Scale(2) })
			var kept []*tensor.Tensor
			for i := range 5 {
				kept = append(kept, f(wave(i, n)))
			}
			r.see(kept...)
		})
	}
}

// Each result is first made on a call that drops it, so only finding it among the results can keep it.
func TestResultsAreFoundInAnyContainer(t *testing.T) {
	type link struct {
		next  *link
		value *tensor.Tensor
	}
	containers := map[string]func(*tensor.Tensor) any{
		"tensor":  func(x *tensor.Tensor) any { return x },
		"view":    func(x *tensor.Tensor) any { return x.Narrow(0, 1, 1) },
		"slice":   func(x *tensor.Tensor) any { return [][]*tensor.Tensor{nil, {nil, {}, x}} },
		"array":   func(x *tensor.Tensor) any { return [1]any{x} },
		"map":     func(x *tensor.Tensor) any { return map[string]any{"x": x} },
		"map key": func(x *tensor.Tensor) any { return map[*tensor.Tensor]int{x: 1} },
		"pointer": func(x *tensor.Tensor) any { return &x },
		"cycle": func(x *tensor.Tensor) any {
			l := &link{value: x}
			l.next = &link{next: l}
			return l.next
		},
	}
	for name, wrap := range containers {
		t.Run(name, func(t *testing.T) {
			var made *tensor.Tensor
			f := gocompile.Compile(func(returned bool) any {
				if y := vector(1, 2).Neg(); returned {
					made = y
					return wrap(y)
				}
				return nil
			})
			f(false)
			f(true)
			wantValues(t, made, -1, -2)
		})
	}
}

func TestStateStoredOnEveryCall(t *testing.T) {
	matchesEager(t, func(r *trial) {
		var cell struct{ hidden *tensor.Tensor }
		var history []*tensor.Tensor
		byName := map[string]*tensor.Tensor{}
		cell.hidden = rowsOf(0)
		f := jit(r, func(x *tensor.Tensor) {
			cell.hidden = cell.hidden.Add(x).Tanh()
			history = append(history, x.Neg().T())
			byName["sum"] = tensor.Ones(tensor.F32, 4).AddInPlace(x.Sum(0))
			byName["full"] = tensor.Full(tensor.F32, float64(len(history)), 2)
		})
		for i := range 4 {
			f(rowsOf(i))
			r.see(cell.hidden, byName["sum"], byName["full"])
		}
		r.see(history...)
	})
}

func TestStateStoredOnTheTenthCall(t *testing.T) {
	makers := map[string]func(x *tensor.Tensor) *tensor.Tensor{
		"computed": (*tensor.Tensor).Neg,
		"view":     func(x *tensor.Tensor) *tensor.Tensor { return x.Neg().Reshape(1, 1).Detach() },
		"written":  func(x *tensor.Tensor) *tensor.Tensor { return tensor.Zeros(tensor.F32, 1).SubInPlace(x) },
	}
	for name, negate := range makers {
		for _, keep := range []bool{false, true} {
			t.Run(fmt.Sprint(name, " keep=", keep), func(t *testing.T) {
				stored := map[int]*tensor.Tensor{}
				f := gocompile.Compile(func(call int) *tensor.Tensor {
					hidden := negate(vector(float64(call)))
					if call%10 == 0 {
						if stored[call] = hidden; keep {
							hidden.Keep()
						}
					}
					return hidden.Scale(2)
				})
				for call := 1; call <= 20; call++ {
					wantValues(t, f(call), float64(-2*call))
					if call == 10 && !keep {
						wantFailure(t, "Keep", func() { stored[10].Item() })
						wantFailure(t, "Keep", func() { stored[10].Neg() })
					} else if call%10 == 0 {
						wantValues(t, stored[call], float64(-call))
					}
				}
			})
		}
	}
}

func TestFree(t *testing.T) {
	f := gocompile.Compile(func(x *tensor.Tensor) *tensor.Tensor {
		y := x.Neg()
		y.Free()
		x.Free()
		return y.Add(x).AddScalar(1)
	})
	for range 2 {
		x := vector(1, 2)
		y := f(x)
		wantValues(t, x, 1, 2)
		wantValues(t, y, 1, 1)
		view := y.Narrow(0, 0, 1)
		y.Free()
		y.Free()
		wantFailure(t, "freed", func() { view.Item() })
		wantFailure(t, "freed", func() { f(y) })
	}
}

func TestFreeLeavesWhatBackwardNeeds(t *testing.T) {
	inBothModes(t, func(t *testing.T, r *trial) {
		w := tensor.Ones(tensor.F32, 1000).RequireGrad()
		f := jit(r, func(x *tensor.Tensor) *tensor.Tensor { return x.Mul(w).Sum() })
		x := wave(0, 1000)
		y := f(x)
		x.Free()
		wave(1, 1000) // would take the same memory
		y.Backward()
		wantValues(t, w.Grad(), floatsOf(wave(0, 1000))...)
	})
}
