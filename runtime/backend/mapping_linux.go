package backend

import "golang.org/x/sys/unix"

// preferHugePages spares the strided walks of a matrix product most of their TLB misses.
func preferHugePages(bytes []byte) {
	if len(bytes) >= 2<<20 {
		_ = unix.Madvise(bytes, unix.MADV_HUGEPAGE) // only advice
	}
}
