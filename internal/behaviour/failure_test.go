package behaviour

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	goruntime "runtime"
	"strings"
	"sync"
	"testing"

	"github.com/gocompile/gocompile"
	"github.com/gocompile/gocompile/nn"
	"github.com/gocompile/gocompile/tensor"
)

// The run that fails must go on exactly as one that never saw the bad batch.
func TestFailedStepChangesNothing(t *testing.T) {
	faults := map[string]func(loss *tensor.Tensor){
		"panic":  func(*tensor.Tensor) { panic(&tensor.Error{Message: "the user's own"}) },
		"misuse": func(*tensor.Tensor) { vector(1, 2).Add(vector(1, 2, 3)) },
		"index":  func(*tensor.Tensor) { vector(1, 2).IndexSelect(0, tensor.FromSlice([]int{2})) },
		"check":  func(loss *tensor.Tensor) { gocompile.Check(loss.Lt(tensor.Scalar(0.0)), "negative") },
		"at a break": func(loss *tensor.Tensor) {
			gocompile.Check(tensor.Scalar(false), "false")
			loss.Item()
		},
		"at a break that fmt recovers": func(loss *tensor.Tensor) {
			gocompile.Check(tensor.Scalar(false), "false")
			_ = fmt.Sprint(loss)
		},
	}
	for name, fault := range faults {
		for _, badCall := range []int{0, 2} {
			t.Run(fmt.Sprint(name, " on call ", badCall), func(t *testing.T) {
				matchesEager(t, func(r *trial) {
					l := newLearner()
					step := jit(r, func(x *tensor.Tensor, bad bool) {
						if loss := l.step(x.Dropout(0.25)); bad {
							fault(loss)
						}
					})
					for call := range 4 {
						if call%2 == 0 {
							l.loss(rowsOf(9)).Backward() // a gradient that the step adds to and drops
						}
						if r.compiled && call == badCall && failureOf(func() { step(rowsOf(50), true) }) == nil {
							t.Error("the bad step passed")
						}
						r.see(l.state()...)
						step(rowsOf(call), false)
					}
					r.see(l.state()...)
				})
			})
		}
	}
}

func TestFailureUndoesOnlySinceTheLastBreak(t *testing.T) {
	w := vector(0)
	f := gocompile.Compile(func() {
		w.AddInPlace(vector(1)).Item()
		w.AddInPlace(vector(100))
		gocompile.Check(tensor.Scalar(false), "bad")
	})
	for i := 1.0; i <= 2; i++ {
		wantFailure(t, "bad", f)
		wantValues(t, w, i)
	}
}

func TestFailedBackwardCanBeRepeated(t *testing.T) {
	matchesEager(t, func(r *trial) {
		l := newLearner()
		backward := jit(r, func(y *tensor.Tensor, ok bool) {
			y.Backward()
			gocompile.Check(tensor.Scalar(ok), "bad")
		})
		for i := range 2 {
			y := l.loss(rowsOf(i))
			if r.compiled {
				wantFailure(t, "bad", func() { backward(y, false) })
			}
			backward(y, true)
			r.see(l.state()...)
		}
	})
}

func TestTensorOfAFailedCallHasNoValue(t *testing.T) {
	var made *tensor.Tensor
	wantFailure(t, "bad", gocompile.Compile(func() {
		made = vector(1).Neg().Keep()
		gocompile.Check(tensor.Scalar(false), "bad")
	}))
	wantFailure(t, "failed", func() { made.Item() })
	if gocompile.IsCompiling() {
		t.Error("the recording goes on")
	}
}

func TestRecoveredBreakIsTheCallsError(t *testing.T) {
	w := vector(1)
	for name, then := range map[string]func(y *tensor.Tensor){
		"nothing":           func(*tensor.Tensor) {},
		"a lost tensor":     func(y *tensor.Tensor) { y.Neg() },
		"a write and break": func(*tensor.Tensor) { w.Fill(5).Item() },
	} {
		t.Run(name, func(t *testing.T) {
			wantFailure(t, "the cause", gocompile.Compile(func() {
				y := w.Neg()
				gocompile.Check(tensor.Scalar(false), "the cause")
				_ = fmt.Sprint(y)
				then(y)
			}))
			wantValues(t, w, 1)
		})
	}
}

func TestErrorsComeThroughTheLastResult(t *testing.T) {
	w, own := vector(0, 0), errors.New("the function's own")
	add := gocompile.Compile(func(x *tensor.Tensor, result error) (*tensor.Tensor, int, error) {
		gocompile.Check(x.Gt(tensor.Scalar(0.0)), "not positive")
		return w.AddInPlace(x), 1, result
	})
	outer := gocompile.Compile(func(x *tensor.Tensor, result error) (*tensor.Tensor, int, error) {
		w.ScaleInPlace(100)
		y, n, _ := add(x, result)
		return y, n, nil
	})
	if _, _, err := add(vector(1, 2), own); !errors.Is(err, own) {
		t.Errorf("got %v, want %v", err, own)
	}
	for _, bad := range []*tensor.Tensor{vector(1, -1), vector(1, 2, 3), nil} {
		for _, f := range []func(*tensor.Tensor, error) (*tensor.Tensor, int, error){add, outer} {
			var failure *tensor.Error
			if y, n, err := f(bad, nil); y != nil || n != 0 || !errors.As(err, &failure) {
				t.Errorf("for %v got %v, %d, %v", bad, y, n, err)
			}
			wantValues(t, w, 1, 2)
		}
	}
}

func TestOtherPanicsPassThrough(t *testing.T) {
	defer func() {
		if fault := recover(); fault != "own" {
			t.Errorf("recovered %v", fault)
		}
	}()
	_ = gocompile.Compile(func() error { panic("own") })()
}

func TestGoexitUndoesTheCall(t *testing.T) {
	w := vector(1)
	var wg sync.WaitGroup
	wg.Go(gocompile.Compile(func() {
		w.Fill(5)
		goruntime.Goexit()
	}))
	wg.Wait()
	wantValues(t, w.ScaleInPlace(2), 2)
}

// failAfter runs fn in a compiled step that then fails a check.
func failAfter(t *testing.T, fn func()) {
	t.Helper()
	wantFailure(t, "too late", gocompile.Compile(func() {
		fn()
		gocompile.Check(tensor.Scalar(false), "too late")
	}))
}

func TestFailedStepLeavesLeavesAsTheyWere(t *testing.T) {
	whole, plain, trained, parent := vector(1, 2, 3, 4), vector(5), vector(6).RequireGrad(), vector(7).RequireGrad()
	view, detached, computed, frozen := whole.Narrow(0, 1, 2), whole.Detach(), parent.Scale(2), vector(8).RequireGrad().Freeze()
	var lazy, lazyCopy *tensor.Tensor
	failAfter(t, func() {
		computed.CopyFrom(computed.Detach())
		for _, x := range []*tensor.Tensor{view, detached, plain, computed, frozen} {
			x.RequireGrad().Sum().Backward()
		}
		trained.Freeze()
		lazy, lazyCopy = vector(9).RequireGrad(), whole.Detach().RequireGrad()
	})
	whole.ScaleInPlace(2)
	wantValues(t, view, 4, 6)
	wantValues(t, detached, 2, 4, 6, 8)
	for i, x := range []*tensor.Tensor{view, detached, plain, frozen} {
		if x.RequiresGrad() || x.Grad() != nil {
			t.Errorf("tensor %d is still a leaf", i)
		}
	}
	computed.Mul(trained).Mul(lazy).Sum().Backward()
	wantValues(t, parent.Grad(), 108)
	wantValues(t, trained.Grad(), 126)
	wantValues(t, lazy.Grad(), 84)
	wantFailure(t, "a compiled call that failed", func() { lazyCopy.Sum() })
}

func TestErrorInAHelperNamesItsCallers(t *testing.T) {
	here := func() string {
		_, file, line, _ := goruntime.Caller(1)
		return fmt.Sprintf("\n\tcalled from %s:%d", file, line+1)
	}
	pick := func(x *tensor.Tensor, index ...int) {
		x.IndexSelect(0, tensor.FromSlice(index, len(index), 1).Squeeze(len(index)%2))
	}
	for name, index := range map[string][]int{"a misuse": {0, 0}, "a failed run": {7}} {
		t.Run(name, func(t *testing.T) {
			inBothModes(t, func(t *testing.T, r *trial) {
				var inner, outer string
				step := jit(r, func(x *tensor.Tensor) {
					pick(x, 1)
					inner = here()
					pick(x, index...)
				})
				failure := wantFailure(t, "IndexSelect", func() {
					outer = here()
					step(vector(1, 2))
				})
				if text := failure.Error(); !strings.Contains(text, failure.Message+inner+outer) {
					t.Errorf("got %q, want the callers %q", text, inner+outer)
				}
			})
		})
	}
}

func TestFailedStepKeepsLayersAndOptimizersAsTheyWere(t *testing.T) {
	adapted, plain, dropout := nn.NewLinear(2, 2), nn.NewLinear(2, 2), nn.NewDropout(0.5)
	adapted.AddLoRA(nn.LoRAConfig{Rank: 1, Alpha: 1})
	for _, p := range nn.Parameters(adapted) {
		tensor.NoGrad(func() { p.Fill(1) })
	}
	l, dir := newLearner(), t.TempDir()
	saved := func() string {
		path := filepath.Join(dir, "optimizer.safetensors")
		if err := l.opt.Save(path); err != nil {
			t.Fatal(err)
		}
		bytes, _ := os.ReadFile(path)
		return string(bytes)
	}
	before := saved()
	failAfter(t, func() {
		adapted.MergeLoRA()
		plain.AddLoRA(nn.LoRAConfig{Rank: 1, Alpha: 1})
		nn.SetTraining(dropout, false)
		l.step(rowsOf(0))
	})
	wantValues(t, adapted.Forward(vector(1, 1)), 5, 5)
	if plain.Adapter != nil || !plain.Weight.RequiresGrad() || !dropout.Training() || saved() != before {
		t.Errorf("adapter %v, trained %v, training %v, same optimizer %v", plain.Adapter, plain.Weight.RequiresGrad(), dropout.Training(), saved() == before)
	}
}
