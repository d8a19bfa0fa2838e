package cpu

import (
	"fmt"
	"io/fs"
)

// minL2 is the least that the tiling of products has been tested with.
const minL2 = 32 << 10

// WithCaches returns t for the processor that a Linux /sys describes. A second-level cache that is smaller than
// t assumes gets smaller slices. A larger one may be shared with other cores, so t stays as it is.
func (t Target) WithCaches(sys fs.FS) Target {
	text, _ := fs.ReadFile(sys, "devices/system/cpu/cpu0/cache/index2/size")
	var kibibytes int
	if _, err := fmt.Sscanf(string(text), "%dK", &kibibytes); err == nil && kibibytes<<10 >= minL2 {
		t.L2 = min(t.L2, kibibytes<<10)
	}
	return t
}
