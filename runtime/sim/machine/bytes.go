package machine

import "encoding/binary"

var le = binary.LittleEndian

func word(from []byte, size int) uint64 {
	switch size {
	case 1:
		return uint64(from[0])
	case 2:
		return uint64(le.Uint16(from))
	case 4:
		return uint64(le.Uint32(from))
	}
	return le.Uint64(from)
}

// offsets says where each lane's bytes are.
type offsets [warpSize]uint32

// unpack reads 8 bytes for each of n lanes and cuts them, so from must have [slack] bytes to spare.
func unpack(to *lanes, from []byte, at *offsets, n int, w width) {
	for i, offset := range at[:n] {
		to[i] = w.extend(le.Uint64(from[int(offset) : int(offset)+8]))
	}
}

const slack = 8

func pack(to []byte, values []uint64, stride, size int) {
	switch size {
	case 1:
		for i, x := range values {
			to[i*stride] = byte(x)
		}
	case 2:
		for i, x := range values {
			le.PutUint16(to[i*stride:], uint16(x))
		}
	case 4:
		for i, x := range values {
			le.PutUint32(to[i*stride:], uint32(x))
		}
	default:
		for i, x := range values {
			le.PutUint64(to[i*stride:], x)
		}
	}
}
