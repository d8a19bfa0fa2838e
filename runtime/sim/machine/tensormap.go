package machine

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"slices"

	"github.com/gocompile/gocompile/codegen/ptx/tma"
)

const maxRank = 5

// tensorMap is the simulator's encoding of one. A checksum ends its 128 bytes.
type tensorMap struct {
	Base                        uint64
	Dims, Strides               [maxRank]int64 // strides in bytes, the first being the element's
	Box                         [maxRank]int16
	Rank, ElementBytes, Swizzle int16
}

const checksumAt = tma.MapBytes - 4

// EncodeTensorMap checks m against the documented rules of cuTensorMapEncodeTiled.
func EncodeTensorMap(m tma.Map) (encoded [tma.MapBytes]byte, err error) {
	if err := checkTensorMap(m); err != nil {
		return encoded, err
	}
	t := tensorMap{Base: uint64(m.Base), Rank: int16(len(m.Dims)), ElementBytes: int16(m.ElementBytes), Swizzle: int16(m.Swizzle)}
	for i := range maxRank {
		t.Dims[i], t.Box[i] = 1, 1
	}
	for i, stride := range append([]int{m.ElementBytes}, m.Strides...) {
		t.Dims[i], t.Strides[i], t.Box[i] = int64(m.Dims[i]), int64(stride), int16(m.Box[i])
	}
	_, err = binary.Encode(encoded[:], le, t)
	le.PutUint32(encoded[checksumAt:], crc32.ChecksumIEEE(encoded[:checksumAt]))
	return encoded, err
}

func checkTensorMap(m tma.Map) error {
	rank := len(m.Dims)
	switch {
	case rank < 1 || rank > maxRank || len(m.Box) != rank || len(m.Strides) != rank-1:
		return errors.New("it needs 1 to 5 dimensions, as many sizes of the box, and one stride fewer")
	case !slices.Contains([]int{1, 2, 4, 8}, m.ElementBytes):
		return errors.New("an element must have 1, 2, 4 or 8 bytes")
	case !slices.Contains([]int{0, 32, 64, 128}, m.Swizzle):
		return errors.New("the swizzle must span 0, 32, 64 or 128 bytes")
	case m.Base == 0 || m.Base%16 != 0:
		return errors.New("the base must be an address that is a multiple of 16")
	case slices.Min(m.Dims) < 1 || slices.Max(m.Dims) > 1<<32:
		return errors.New("each dimension must be from 1 to 2^32")
	case slices.ContainsFunc(m.Strides, func(s int) bool { return s < 0 || s%16 != 0 || s >= 1<<40 }):
		return errors.New("each stride must be a multiple of 16 below 2^40")
	case slices.Min(m.Box) < 1 || slices.Max(m.Box) > 256:
		return errors.New("each size of the box must be from 1 to 256")
	case m.Box[0]*m.ElementBytes%16 != 0:
		return errors.New("a row of the box must be a multiple of 16 bytes")
	case m.Swizzle != 0 && m.Box[0]*m.ElementBytes > m.Swizzle:
		return fmt.Errorf("a row of the box must be within the swizzle's %d bytes", m.Swizzle)
	}
	return nil
}

// acquisition is a fence after which a block may use the tensor map at an address of global memory.
type acquisition struct {
	address uint64
	stamp
}

func tensorMapFence(d *decoder) action {
	d.need("cta", "cluster", "gpu", "sys")
	if d.need("acquire", "release") == "release" {
		return nothing
	}
	a := d.address(genericSpace)
	if d.immediate() != tma.MapBytes {
		d.fail("the size must be %d", tma.MapBytes)
	}
	return func(w *warp, mask uint32) {
		for lane := range each(mask) {
			if in, at := w.locate(&a, lane); in == globalSpace && !w.hasAcquired(at) {
				w.must(lane, w.block.global.Check(at, tma.MapBytes))
				w.block.acquired = append(w.block.acquired, acquisition{at, w.now()})
			}
		}
	}
}

func (w *warp) hasAcquired(address uint64) bool {
	return slices.ContainsFunc(w.block.acquired, func(a acquisition) bool { return a.address == address && a.time <= w.clock[a.agent] })
}

// tensorMap reads the one at a lane's address.
func (w *warp) tensorMap(a *address, lane int) (m tensorMap) {
	in, at := w.locate(a, lane)
	encoded := w.block.transfer[:tma.MapBytes]
	switch {
	case at%64 != 0:
		w.fail(lane, "misaligned: a tensor map at address %#x, which is no multiple of 64", at)
	case in == paramSpace:
		encoded = w.argument(lane, at, len(encoded))
	case in != globalSpace:
		w.fail(lane, "a tensor map must be in global memory or a kernel's parameter")
	default:
		if w.must(lane, w.block.global.Load(encoded, at)); !w.hasAcquired(at) {
			w.fail(lane, "uses the tensor map at %#x with no fence.proxy.tensormap::generic.acquire before", at)
		}
	}
	if _, err := binary.Decode(encoded, le, &m); err != nil || le.Uint32(encoded[checksumAt:]) != crc32.ChecksumIEEE(encoded[:checksumAt]) {
		w.fail(lane, "address %#x does not hold a tensor map", at)
	}
	return m
}

func prefetch(d *decoder) action {
	d.need("tensormap", "L1", "L2")
	d.address(d.space())
	return nothing
}
