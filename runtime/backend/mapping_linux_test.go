package backend

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/gocompile/gocompile/runtime/cpu/threads"
)

func TestInterleavedMemoryHasThatPolicy(t *testing.T) {
	if len(threads.Nodes()) == 0 || !hasDefaultPolicy() {
		t.Skip("this process cannot place its memory")
	}
	m, err := NewMapping(4 * pageSize)
	if err != nil {
		t.Fatal(err)
	}
	defer m.Unmap()
	if errno := interleave(m, threads.Nodes()[:1]); errno != 0 {
		t.Fatal(errno)
	}
	maps, err := os.ReadFile("/proc/self/numa_maps")
	if want := fmt.Sprintf("%p interleave:%d", &m[0], threads.Nodes()[0].Number)[len("0x"):]; !strings.Contains(string(maps), want) {
		t.Errorf("no mapping is %q; error %v", want, err)
	}
}
