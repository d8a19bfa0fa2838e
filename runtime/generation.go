package runtime

import (
	"fmt"
	"os"

	"github.com/gocompile/gocompile/codegen/ptx"
)

const generationVariable = "GOCOMPILE_SM"

// generationFor returns the kernels to run on a compute capability from 8.0 on: the fastest that it has the
// instructions for, unless GOCOMPILE_SM names others.
func generationFor(major, minor int) (ptx.Generation, error) {
	switch forced, isHopper := os.Getenv(generationVariable), major == 9 && minor == 0; {
	case forced != "" && forced != "80" && forced != "90":
		return 0, fmt.Errorf("GOCOMPILE_SM is %q, but must be 80 or 90", forced)
	case forced == "90" && !isHopper:
		return 0, fmt.Errorf("GOCOMPILE_SM is 90, and those kernels do not run on compute capability %d.%d", major, minor)
	case forced == "80" || !isHopper:
		return ptx.Ampere, nil
	}
	return ptx.Hopper, nil
}
