package decoder

import (
	"testing"

	"github.com/gocompile/gocompile"
	"github.com/gocompile/gocompile/tensor"
)

// The model has chunks, a temperature and RoPE, all of which must start again with each document.
func TestPackedDocumentsAreAsIfAlone(t *testing.T) {
	m := smallLlama4(t)
	ids := tensor.FromSlice([]int{1, 5, 2, 9, 4, 4, 30, 7, 3, 1, 8, 6, 2, 2, 9, 5, 7, 1}, 2, 9)
	positions := tensor.FromSlice([]int{0, 1, 2, 0, 1, 2, 3, 4, 5, 0, 1, 2, 3, 4, 0, 0, 1, 2}, 2, 9)
	var alone []*tensor.Tensor
	for _, document := range ids.Reshape(-1).Split([]int{3, 6, 5, 1, 3}) {
		alone = append(alone, m.Forward(document.Clone().Unsqueeze(0)))
	}
	want := values(tensor.Cat(1, alone...))
	wantClose(t, "the eager result", values(m.ForwardPacked(ids, positions)), want)
	wantClose(t, "the compiled result", values(gocompile.Compile(m.ForwardPacked)(ids, positions)), want)
}
