package main

import (
	"testing"

	"github.com/gocompile/gocompile"
	"github.com/gocompile/gocompile/tensor"
)

func TestWork(t *testing.T) { t.Log(work()) }

// The variables must not take events from a report of the program's own.
func TestInnerReport(t *testing.T) {
	var report gocompile.Report
	inner := gocompile.Compile((*tensor.Tensor).Neg, gocompile.Into(&report))
	compiling := false
	gocompile.Compile(func(x *tensor.Tensor) *tensor.Tensor {
		compiling = gocompile.IsCompiling()
		return inner(x)
	})(tensor.FromSlice([]float32{1, 2}, 2))
	if compiling && report.Graphs() != 1 {
		t.Errorf("the inner function's report has %d graphs", report.Graphs())
	}
}
