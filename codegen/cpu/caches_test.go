package cpu

import (
	"testing"
	"testing/fstest"
)

func TestASmallCacheLimitsTheTarget(t *testing.T) {
	usual := Targets("+avx2,+fma")[0]
	for size, want := range map[string]int{"256K\n": 256 << 10, "2048K\n": usual.L2, "0K\n": usual.L2, "": usual.L2} {
		sys := fstest.MapFS{"devices/system/cpu/cpu0/cache/index2/size": {Data: []byte(size)}}
		if got := usual.WithCaches(sys).L2; got != want {
			t.Errorf("with %q: got %d bytes, want %d", size, got, want)
		}
	}
	if got := usual.WithCaches(fstest.MapFS{}); got != usual {
		t.Errorf("with no such file: got %+v", got)
	}
}
