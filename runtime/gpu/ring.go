package gpu

import (
	"slices"

	"github.com/gocompile/gocompile/runtime/gpu/driver"
)

// A chunk is long enough to fill the bus, and the host works on one while the others are in flight.
const (
	chunkBytes = 2 << 20
	ringChunks = 4
)

// ring is the pinned memory through which all transfers go. Small uploads share a chunk, so the host
// waits only when it is a whole ring ahead of the device.
type ring struct {
	stream driver.Stream
	chunks [ringChunks]chunk
	at     int // the chunk in use
	used   int // its bytes
}

type chunk struct {
	bytes []byte
	idle  driver.Event // reached once the device has done with the bytes
}

func newRing(device driver.Device, stream driver.Stream) (*ring, error) {
	pinned, _, err := device.AllocHost(ringChunks * chunkBytes)
	if err != nil {
		return nil, err
	}
	r := &ring{stream: stream}
	for i := range r.chunks {
		r.chunks[i].bytes = pinned[i*chunkBytes:][:chunkBytes]
		if r.chunks[i].idle, err = device.NewEvent(); err != nil {
			return nil, err
		}
		if err = stream.Record(r.chunks[i].idle); err != nil {
			return nil, err
		}
	}
	return r, nil
}

// advance leaves the present chunk to the device, and starts on the next.
func (r *ring) advance() error {
	if err := r.stream.Record(r.chunks[r.at].idle); err != nil {
		return err
	}
	r.at, r.used = (r.at+1)%ringChunks, 0
	if done, err := r.chunks[r.at].idle.Done(); done || err != nil {
		return err
	}
	return r.chunks[r.at].idle.Synchronize()
}

func (r *ring) upload(to driver.Address, from []byte) error {
	for piece := range slices.Chunk(from, chunkBytes) {
		if r.used+len(piece) > chunkBytes {
			if err := r.advance(); err != nil {
				return err
			}
		}
		staged := r.chunks[r.at].bytes[r.used:][:len(piece)]
		r.used += roundUp(copy(staged, piece), 64)
		if err := r.stream.Upload(to, staged); err != nil {
			return err
		}
		to += driver.Address(len(piece))
	}
	return nil
}

// download copies each piece out of its chunk while the next is on the bus. The device writes a chunk
// after the uploads from it, since they are earlier in the stream.
func (r *ring) download(to []byte, from driver.Address) error {
	var landing *chunk
	var due []byte
	land := func() error {
		if landing == nil {
			return nil
		}
		err := landing.idle.Synchronize()
		if err == nil {
			copy(due, landing.bytes)
		}
		return err
	}
	for piece := range slices.Chunk(to, chunkBytes) {
		c := &r.chunks[r.at]
		if err := r.stream.Download(c.bytes[:len(piece)], from); err != nil {
			return err
		}
		if err := r.stream.Record(c.idle); err != nil {
			return err
		}
		if err := land(); err != nil {
			return err
		}
		landing, due = c, piece
		r.at, r.used = (r.at+1)%ringChunks, chunkBytes
		from += driver.Address(len(piece))
	}
	return land()
}

func roundUp(n, to int) int { return (n + to - 1) / to * to }
