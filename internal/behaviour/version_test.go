package behaviour

import (
	"testing"

	"github.com/gocompile/gocompile"
	"github.com/gocompile/gocompile/tensor"
	"github.com/gocompile/gocompile/trace"
)

// Float8 keeps a weight's scale for as long as the weight keeps its version.
func TestVersionOfAPendingTensorFollowsItsOwnWrites(t *testing.T) {
	version := func(x *tensor.Tensor) trace.Version { return (*trace.Tensor)(x).Version() }
	var writtenWas, untouchedWas trace.Version
	written, untouched := gocompile.Compile(func(x *tensor.Tensor) (written, untouched *tensor.Tensor) {
		written, untouched = x.Neg(), x.Exp()
		writtenWas, untouchedWas = version(written), version(untouched)
		written.ScaleInPlace(2)
		if version(written) == writtenWas || version(untouched) != untouchedWas {
			t.Error("within the call, a write must change its own tensor's version, and no other")
		}
		return written, untouched
	})(vector(1, 2))
	if version(written) == writtenWas || version(untouched) != untouchedWas {
		t.Error("after the call, only the written tensor must have another version")
	}
}
