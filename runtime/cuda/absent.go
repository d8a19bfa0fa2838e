//go:build !cuda

package cuda

import (
	"errors"

	"github.com/gocompile/gocompile/internal/driver"
)

var errNotBuilt = errors.New("this program was built without the CUDA driver: " +
	"build it with `-tags cuda`, as docs/gpu.md describes, or use the device sim")

// Resolve returns the GPU that an ordinal stands for, or why there is none.
func Resolve(int) (int, error) { return 0, errNotBuilt }

// Open connects to a GPU.
func Open(int) (driver.Device, error) { return nil, errNotBuilt }
