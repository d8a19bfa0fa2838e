package runtime

import (
	goruntime "runtime"

	"github.com/gocompile/gocompile/graph"
)

// onHost is an executor that brings its operands to the host, and works on their bytes.
type onHost struct {
	compute func(o *Operands, scalars []graph.Bits) error
}

func (onHost) newOutput(size int) (*Buffer, error) { return newOnHost(size) }

func (h onHost) run(o *Operands, scalars []graph.Bits) error {
	hostUsers.Add(1)
	defer hostUsers.Add(-1)
	o.bytes = o.bytes[:0]
	for _, w := range o.Inputs {
		var bytes []byte
		if b := w.Buffer; b != nil {
			if b.away.Load() != nil {
				if err := b.fetch(); err != nil {
					return err
				}
			}
			bytes = b.bytes()[w.Offset:]
		}
		o.bytes = append(o.bytes, bytes)
	}
	for _, b := range o.Outputs {
		o.bytes = append(o.bytes, b.bytes())
	}
	err := h.compute(o, scalars)
	goruntime.KeepAlive(o)
	return err
}

func (o *Operands) hostBytes() (inputs, outputs [][]byte) {
	return o.bytes[:len(o.Inputs)], o.bytes[len(o.Inputs):]
}
