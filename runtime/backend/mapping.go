package backend

import (
	"fmt"
	"os"

	"golang.org/x/sys/unix"

	"github.com/gocompile/gocompile/runtime/cpu/threads"
)

var pageSize = os.Getpagesize()

// Mapping is memory straight from the system.
type Mapping []byte

// NewMapping returns some bytes of zeros.
func NewMapping(size int) (Mapping, error) {
	bytes, err := unix.Mmap(-1, 0, size, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANON)
	if err != nil {
		return nil, fmt.Errorf("cannot allocate %d bytes: %w", size, err)
	}
	advise(bytes)
	return bytes, nil
}

// Unmap gives the memory back. That fails only for memory that is not a mapping.
func (m Mapping) Unmap() { _ = unix.Munmap(m) }

// touch has all threads write to each page of some bytes whose contents do not matter. For memory that is new
// to the process, the system's first mapping of a page takes far longer than filling it.
func touch(bytes []byte) {
	const minBytes, pageCost = 256 << 10, 1000
	if len(bytes) >= minBytes {
		threads.Shared().Run(len(bytes)/pageSize, pageCost, pages(bytes))
	}
}

type pages []byte

func (p pages) Run(_, begin, end int) {
	for page := begin; page < end; page++ {
		p[page*pageSize] = 0xff
	}
}
