//go:build !cuda

package cuda

import (
	"errors"

	"github.com/gocompile/gocompile/runtime/gpu/driver"
)

// Built reports whether this build has the CUDA driver.
const Built = false

var errNotBuilt = errors.New("this program was built without the CUDA driver: build it with " +
	"`go build -tags cuda`, which needs a C compiler and CUDA 12's headers; docs/gpu.md shows how to get those without root")

// Resolve returns the GPU that an ordinal stands for, or why there is none.
func Resolve(int) (int, error) { return 0, errNotBuilt }

// Open connects to a GPU.
func Open(int) (driver.Device, error) { return nil, errNotBuilt }
