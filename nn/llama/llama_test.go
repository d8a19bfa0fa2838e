package llama_test

import (
	"testing"

	"github.com/gocompile/gocompile"
	"github.com/gocompile/gocompile/gocompiletest"
	"github.com/gocompile/gocompile/nn"
	"github.com/gocompile/gocompile/nn/llama"
	"github.com/gocompile/gocompile/tensor"
	"github.com/google/go-cmp/cmp"
)

func TestBlocksCanBeCompiled(t *testing.T) {
	model, err := llama.Load("../../testdata/llama-tiny")
	if err != nil {
		t.Fatal(err)
	}
	ids := tensor.FromSlice([]int{3, 1, 4, 15}, 1, 4)
	want := model.Forward(ids)
	var report gocompile.Report
	model.WrapBlocks(func(block llama.Block) llama.Block { return gocompile.Compile(block, gocompile.Into(&report)) })
	if diff := cmp.Diff(want, model.Forward(ids), gocompiletest.EquateTensors()); diff != "" || report.Graphs() == 0 {
		t.Errorf("with %d graphs (-eager +compiled):\n%s", report.Graphs(), diff)
	}
	if got, want := len(nn.Parameters(model)), len(model.Parameters()); got != want {
		t.Errorf("as a module it has %d weights, want %d", got, want)
	}
}
