package driver

// TensorMapBytes is the size of an encoded tensor map.
const TensorMapBytes = 128

// TensorMap describes an array to the TMA unit, which copies boxes of it to and from shared memory.
// It holds the arguments of cuTensorMapEncodeTiled, with element strides of 1 and no interleaving.
// Elements outside the array are read as zeros, and are not written.
type TensorMap struct {
	Base         Address
	ElementBytes int
	Dims         []int // innermost first
	Strides      []int // in bytes, of each dimension but the innermost
	Box          []int
	Swizzle      int // the bytes that the pattern spans: 0, 32, 64 or 128
}
