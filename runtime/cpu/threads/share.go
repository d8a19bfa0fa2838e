package threads

import "sync/atomic"

// share is one worker's contiguous part of a job, cut into slices. It is the same fraction of every
// job, so the data that a worker wrote in one kernel is in its cache for the next.
//
// Its word holds a job's serial number and the range of slices that are still unclaimed. An earlier
// serial number means that the share is whole, so starting a job need not touch any share.
type share struct {
	word atomic.Uint64 // serial<<16 | first<<8 | last
	_    cacheLine
}

const (
	sliceBits = 8
	maxSlices = 1<<sliceBits - 1
)

// claim takes half of the unclaimed slices of job serial, from the front or the back. The range is
// empty if none is left. Halving makes few claims, and the last of them small enough to even out.
func (s *share) claim(serial uint64, slices int, front bool) (first, last int) {
	for {
		word := s.word.Load()
		low, high := int(word>>sliceBits&maxSlices), int(word&maxSlices)
		switch stamp := word >> (2 * sliceBits); {
		case stamp < serial:
			low, high = 0, slices
		case stamp > serial || low == high:
			return 0, 0
		}
		half := (high - low + 1) / 2
		if front {
			first, last, low = low, low+half, low+half
		} else {
			first, last, high = high-half, high, high-half
		}
		if s.word.CompareAndSwap(word, serial<<(2*sliceBits)|uint64(low<<sliceBits|high)) {
			return first, last
		}
	}
}
