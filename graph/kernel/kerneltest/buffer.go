package kerneltest

import (
	"math/rand/v2"
	"slices"
	"syscall"
	"testing"
	"unsafe"

	"github.com/gocompile/gocompile/graph"
)

// Buffer is memory that ends at a guard page, and lies within a page of another.
type Buffer struct {
	DType graph.DType
	Bytes []byte
}

// NewBuffer returns n elements with every bit set, which for floats is a NaN.
func NewBuffer(t testing.TB, dtype graph.DType, n int) Buffer {
	page, size := syscall.Getpagesize(), n*dtype.Size()
	end := page + (size+page-1)/page*page
	mapping, err := syscall.Mmap(-1, 0, end+page, syscall.PROT_NONE, syscall.MAP_ANON|syscall.MAP_PRIVATE)
	if err == nil && size > 0 {
		err = syscall.Mprotect(mapping[page:end], syscall.PROT_READ|syscall.PROT_WRITE)
	}
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = syscall.Munmap(mapping) })
	b := Buffer{dtype, mapping[end-size : end]}
	b.Poison()
	return b
}

// randomBuffer returns n elements: floats from the standard normal, or small integers.
func randomBuffer(t testing.TB, rng *rand.Rand, dtype graph.DType, n int) Buffer {
	b := NewBuffer(t, dtype, n)
	for i := range n {
		switch dtype {
		case graph.F32:
			b.Floats()[i] = float32(rng.NormFloat64())
		case graph.E4M3, graph.E5M2, graph.F16, graph.BF16, graph.F64:
			b.Set(i, graph.FloatBits(dtype, rng.NormFloat64()))
		case graph.Bool:
			b.Set(i, graph.Bits(rng.IntN(2)))
		default:
			b.Set(i, graph.IntBits(dtype, rng.Int64N(201)-100))
		}
	}
	return b
}

// Poison sets every bit.
func (b Buffer) Poison() {
	for i := range b.Bytes {
		b.Bytes[i] = 0xff
	}
}

// Len counts the elements.
func (b Buffer) Len() int { return len(b.Bytes) / b.DType.Size() }

// Address returns that of the first element.
func (b Buffer) Address() uintptr { return uintptr(unsafe.Pointer(unsafe.SliceData(b.Bytes))) }

// Floats returns elements of f32.
func (b Buffer) Floats() []float32 {
	return unsafe.Slice((*float32)(unsafe.Pointer(unsafe.SliceData(b.Bytes))), len(b.Bytes)/4)
}

// Get returns element i.
func (b Buffer) Get(i int) (bits graph.Bits) {
	size := b.DType.Size()
	for j, x := range b.Bytes[i*size : (i+1)*size] {
		bits |= graph.Bits(x) << (8 * j)
	}
	return bits
}

// Set changes element i.
func (b Buffer) Set(i int, bits graph.Bits) {
	size := b.DType.Size()
	for j := range size {
		b.Bytes[i*size+j] = byte(bits >> (8 * j))
	}
}

// Float returns the value of element i.
func (b Buffer) Float(i int) float64 { return b.Get(i).Float(b.DType) }

// SetFloat rounds x into element i.
func (b Buffer) SetFloat(i int, x float64) { b.Set(i, graph.FloatBits(b.DType, x)) }

// Clone returns a copy with no guard pages.
func (b Buffer) Clone() Buffer { return Buffer{b.DType, slices.Clone(b.Bytes)} }
