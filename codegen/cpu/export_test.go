package cpu

import (
	"testing"

	"github.com/gocompile/gocompile/graph/kernel"
	"github.com/gocompile/gocompile/graph/kernel/kerneltest"
)

// These are for the tests that use the interpreter, which imports this package.

var OnEachTarget = onEachTarget

func RunScrambled(t *testing.T, target Target, c kernel.Call, buffers []kerneltest.Buffer) {
	t.Helper()
	newLaunch(t, target, c, buffers).scrambled()
}

// RunInPanels is RunScrambled for a convolution that goes by panels however few its rows are, in small tiles.
func RunInPanels(t *testing.T, target Target, c kernel.Call, buffers []kerneltest.Buffer) {
	t.Helper()
	launchOf(t, target, withTinyCaches(target).newConvPlan(c).bindPanels(), c, buffers).scrambled()
}

// RunAsProduct is RunScrambled for a convolution that goes through the GEMM whatever its size, in small tiles.
func RunAsProduct(t *testing.T, target Target, c kernel.Call, buffers []kerneltest.Buffer) {
	t.Helper()
	launchOf(t, target, withTinyCaches(target).newConvPlan(c).bindProduct(), c, buffers).scrambled()
}
