package ptx

import "testing"

// WidenAtMost lowers, for one test, the bytes of a quantized factor that are widened at a time.
func WidenAtMost(t *testing.T, bytes int) {
	usual := mostWidened
	t.Cleanup(func() { mostWidened = usual })
	mostWidened = bytes
}
