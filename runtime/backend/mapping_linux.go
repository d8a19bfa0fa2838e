package backend

import (
	"sync"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/gocompile/gocompile/runtime/cpu/threads"
)

// advise asks for huge pages, which spare the strided walks of a matrix product most of their TLB misses. The
// system may refuse either request.
func advise(bytes []byte) {
	if len(bytes) >= 2<<20 {
		_ = unix.Madvise(bytes, unix.MADV_HUGEPAGE)
	}
	if nodes := threads.Nodes(); len(nodes) > 1 && hasDefaultPolicy() {
		_ = interleave(bytes, nodes)
	}
}

// spare keeps huge pages off the unused end of a mapping, which they would otherwise make resident. Each such end
// counts towards the system's limit on mappings, so a short one is left as it is.
func spare(end []byte) {
	if len(end) >= 512<<10 {
		_ = unix.Madvise(end, unix.MADV_NOHUGEPAGE)
	}
}

// hasDefaultPolicy reports whether nobody has said where the process's memory goes, as numactl does.
var hasDefaultPolicy = sync.OnceValue(func() bool {
	var policy int32
	_, _, errno := unix.Syscall6(unix.SYS_GET_MEMPOLICY, uintptr(unsafe.Pointer(&policy)), 0, 0, 0, 0, 0)
	return errno == 0 && policy == 0
})

// interleave spreads pages evenly over some nodes. Every thread reads a weight, which would otherwise lie whole on
// the node of the one that loaded it.
func interleave(bytes []byte, nodes []threads.Node) unix.Errno {
	const policy = 3 // MPOL_INTERLEAVE
	var mask unix.CPUSet
	for _, n := range nodes {
		mask.Set(n.Number)
	}
	_, _, errno := unix.Syscall6(unix.SYS_MBIND, uintptr(unsafe.Pointer(&bytes[0])), uintptr(len(bytes)), policy, uintptr(unsafe.Pointer(&mask)), 8*unsafe.Sizeof(mask), 0)
	return errno
}
