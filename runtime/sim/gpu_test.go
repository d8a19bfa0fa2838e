package sim_test

import (
	"encoding/binary"
	"math"
	"slices"
	"testing"

	"github.com/gocompile/gocompile/runtime/gpu/driver"
	"github.com/gocompile/gocompile/runtime/sim"
)

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// gpu is a device and one stream, on which any error but a kernel's ends the test.
type gpu struct {
	*sim.Device
	t      testing.TB
	stream *sim.Stream
}

func newGPU(t testing.TB) *gpu {
	g := &gpu{Device: sim.New(sim.Options{}), t: t}
	g.stream = g.newStream()
	return g
}

func (g *gpu) newStream() *sim.Stream {
	s, err := g.NewStream()
	check(g.t, err)
	return g.Stream(s.Handle())
}

func (g *gpu) alloc(bytes int) driver.Address {
	address, err := g.Alloc(bytes)
	check(g.t, err)
	return address
}

func (g *gpu) pin(data ...byte) []byte {
	pinned, _, err := g.AllocHost(len(data))
	check(g.t, err)
	copy(pinned, data)
	return pinned
}

func (g *gpu) upload(data []byte) driver.Address {
	address := g.alloc(len(data))
	check(g.t, g.stream.Upload(address, g.pin(data...)))
	return address
}

func (g *gpu) download(from driver.Address, bytes int) []byte {
	g.t.Helper()
	pinned := g.pin(make([]byte, bytes)...)
	check(g.t, g.stream.Download(pinned, from))
	check(g.t, g.stream.Synchronize())
	return pinned
}

// run loads a kernel, launches it and waits.
func (g *gpu) run(ptx, entry string, l driver.Launch) (err error) {
	if l.Function, err = g.Load(ptx, entry, l.SharedBytes); err != nil {
		return err
	} else if err := g.stream.Launch(l); err != nil {
		return err
	}
	return g.stream.Synchronize()
}

func pointer(a driver.Address) []byte { return binary.LittleEndian.AppendUint64(nil, uint64(a)) }

// element is a float format, for finite numbers. It shares no code with the simulator's.
type element struct {
	bytes, fraction, bias int
	largest               float64
}

var elements = map[string]element{
	"fp32": {4, 23, 127, math.MaxFloat32}, "tf32": {4, 23, 127, math.MaxFloat32}, "bf16": {2, 7, 127, 0x1.fep127},
	"f16": {2, 10, 15, 65504}, "fp8e4nv": {1, 3, 7, 448}, "e4m3": {1, 3, 7, 448}, "e5m2": {1, 2, 15, 57344},
}

// exponent returns that of x, or that of subnormals.
func (e element) exponent(x float64) int { return max(math.Ilogb(x), 1-e.bias) }

// round goes to nearest even, and saturates.
func (e element) round(x float64) float64 {
	unit := math.Ldexp(1, e.exponent(x)-e.fraction)
	return max(-e.largest, min(math.RoundToEven(x/unit)*unit, e.largest))
}

func (e element) encode(values []float64) (data []byte) {
	for _, x := range values {
		x = e.round(x)
		bits := uint32(e.exponent(x)+e.bias-1)<<e.fraction + uint32(math.Ldexp(math.Abs(x), e.fraction-e.exponent(x)))
		if x < 0 {
			bits |= 1 << (8*e.bytes - 1)
		}
		data = append(data, binary.LittleEndian.AppendUint32(nil, bits)[:e.bytes]...)
	}
	return data
}

func (e element) decode(data []byte) (values []float64) {
	for one := range slices.Chunk(data, e.bytes) {
		bits, sign := int(binary.LittleEndian.Uint32(append(one, 0, 0, 0))), 1<<(8*e.bytes-1)
		exponent := max(bits&^sign>>e.fraction, 1)
		x := math.Ldexp(float64(bits&^sign-(exponent-1)<<e.fraction), exponent-e.bias-e.fraction)
		if bits&sign != 0 {
			x = -x
		}
		values = append(values, x)
	}
	return values
}

// multiply returns the m by n product of a and b, which are row-major unless transposed.
func multiply(a, b []float64, m, n, depth int, aTransposed, bTransposed bool) []float64 {
	c := make([]float64, m*n)
	for at := range c {
		i, j := at/n, at%n
		for k := range depth {
			x, y := i*depth+k, k*n+j
			if aTransposed {
				x = k*m + i
			}
			if bTransposed {
				y = j*depth + k
			}
			c[at] += a[x] * b[y]
		}
	}
	return c
}
