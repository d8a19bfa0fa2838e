package units

import (
	"testing"
	"time"
)

func TestSpellings(t *testing.T) {
	for want, got := range map[string]string{
		"40 B": Bytes(40), "1.5 KiB": Bytes(1536), "2048.0 TiB": Bytes(1 << 51),
		"1 launch": Count(1, "launch"), "2 launches": Count(2, "launch"), "0 graphs": Count(0, "graph"), "3 passes": Count(3, "pass"),
		"999": Grouped(999), "8,030,001,000": Grouped(8030001000),
		"0s": Duration(0), "1.23ms": Duration(1234567), "1m30s": Duration(90 * time.Second),
	} {
		if got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}
