// Package tma describes arrays to Hopper's tensor memory accelerator. Kernels' tables hold the descriptions,
// and a driver encodes them. It is the compiler's own, and not part of the users' API.
package tma

// Address is a place in the device's address space.
type Address uint64

// MapBytes is the size of an encoded tensor map.
const MapBytes = 128

// Map describes an array to the TMA unit, which copies boxes of it to and from shared memory.
// It holds the arguments of cuTensorMapEncodeTiled, with element strides of 1 and no interleaving.
// Elements outside the array are read as zeros, and are not written.
type Map struct {
	Base         Address
	ElementBytes int
	Dims         []int // innermost first
	Strides      []int // in bytes, of each dimension but the innermost
	Box          []int
	Swizzle      int // the bytes that the pattern spans: 0, 32, 64 or 128
}
