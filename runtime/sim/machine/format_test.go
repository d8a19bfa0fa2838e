package machine

import (
	"math"
	"math/big"
	"math/rand/v2"
	"testing"

	"github.com/x448/float16"
)

func TestHalvesAgreeWithALibrary(t *testing.T) {
	for bits := range uint64(1 << 16) {
		want := float16.Frombits(uint16(bits)).Float32()
		if got := half.decode(bits); want == want && math.Float64bits(got) != math.Float64bits(float64(want)) || want != want && got == got {
			t.Fatalf("%#x is %v, want %v", bits, got, want)
		}
		for _, low := range []uint64{0, 0xfff, 0x1000, 0x1001, 0x3000} {
			x := toFloat(bits<<16 | low)
			if got, want := half.encode(float64(x), nearest), float16.Fromfloat32(x).Bits(); x == x && got != uint64(want) {
				t.Fatalf("%v is %#x, want %#x", x, got, want)
			}
		}
	}
}

// TestEveryRounding tries each number of the narrow formats, and three places between it and the next.
func TestEveryRounding(t *testing.T) {
	for _, f := range []*format{e4m3, e5m2, half, brain} {
		for low := range f.largest() {
			for quarter := range 4 {
				x := f.decode(low) + (f.decode(low+1)-f.decode(low))*float64(quarter)/4
				for r, above := range [...][2]bool{ // for x and for -x
					nearest:     {quarter+int(low&1) > 2, quarter+int(low&1) > 2},
					nearestAway: {quarter >= 2, quarter >= 2},
					towardZero:  {false, false},
					up:          {quarter > 0, false},
					down:        {false, quarter > 0},
				} {
					if f.encode(x, rounding(r)) != low+uint64(flag(above[0])) || f.encode(-x, rounding(r)) != f.sign()+low+uint64(flag(above[1])) {
						t.Fatalf("%+v rounds ±%v wrongly in mode %d", *f, x, r)
					}
				}
			}
		}
	}
}

// TestFusedMultiplyAddRoundsOnce uses products with few bits, which are often ties, and addends of any size.
func TestFusedMultiplyAddRoundsOnce(t *testing.T) {
	testFusing(t, fuseInDoubles)
	testFusing(t, fuseSingles)
}

func testFusing(t *testing.T, fuse operation) {
	infinite := lanes{0x7f800000}
	if fuse(&infinite, &infinite, &lanes{}, &lanes{}, warpSize); uint32(infinite[0]) != math.MaxInt32 {
		t.Errorf("∞·0 is %#x", infinite[0])
	}
	random := rand.New(rand.NewPCG(1, 1))
	number := func(bits, exponent int) uint64 {
		return fromFloat(float32(math.Ldexp(float64(random.IntN(2<<bits)-1<<bits), exponent-bits)))
	}
	exact := func(x uint64) *big.Float { return new(big.Float).SetPrec(1000).SetFloat64(float64(toFloat(x))) }
	for range 1000 {
		var a, b, c, d lanes
		for i := range a {
			scale := random.IntN(100) - 80
			a[i], b[i], c[i] = number(13, scale), number(13, scale), number(random.IntN(24), 2*scale+20-random.IntN(100))
		}
		fuse(&d, &a, &b, &c, warpSize)
		for i := range d {
			sum := exact(a[i])
			if want, _ := sum.Mul(sum, exact(b[i])).Add(sum, exact(c[i])).Float32(); toFloat(d[i]) != want {
				t.Fatalf("%#x·%#x + %#x is %v, want %v", a[i], b[i], c[i], toFloat(d[i]), want)
			}
		}
	}
}
