package machine

import (
	"math"
	"sync"
)

// The extents of a product.
const (
	productRows = 64
	maxColumns  = 256
	depthBytes  = 32
)

// tiles holds the operands of the product under way.
type tiles struct{ a, b tile }

// tile is an operand as f32, with a line for each row of A or column of B.
type tile struct {
	lines   [maxColumns][depthBytes]float32
	nonzero [maxColumns / 8]bool // for each eight lines, since small problems are mostly padding
	finite  bool
}

// values lists those of the formats that are not the top bits of an f32.
var values = sync.OnceValue(func() map[*format][]float32 {
	all := map[*format][]float32{}
	for _, f := range []*format{half, e4m3, e5m2} {
		all[f] = make([]float32, 1<<f.bits)
		for x := range all[f] {
			all[f][x] = float32(f.decode(uint64(x)))
		}
	}
	return all
})

// widen decodes the elements of some bytes.
func (f *factor) widen(to []float32, from []byte, table []float32) {
	switch f.format {
	case brain:
		for i := range to {
			to[i] = math.Float32frombits(uint32(le.Uint16(from[2*i:])) << 16)
		}
	case tensorFloat:
		for i := range to {
			to[i] = math.Float32frombits(le.Uint32(from[4*i:]) &^ (1<<13 - 1))
		}
	case half:
		for i := range to {
			to[i] = table[le.Uint16(from[2*i:])]
		}
	default:
		for i := range to {
			to[i] = table[from[i]]
		}
	}
}

// fetch reads a matrix of n lines from shared memory. It is made of core matrices of 8 by 16 bytes.
func (t *tile) fetch(shared *accessor, f *factor, descriptor uint64, n int) {
	field := func(at int) int { return int(descriptor >> at & 0x3fff << 4) }
	start, leading, stride, span := field(0), field(16), field(32), [4]int{0, 128, 64, 32}[descriptor>>62]
	if descriptor>>49&7 != 0 {
		shared.fail(0, "a matrix descriptor with a base offset is not simulated")
	}
	chunk := func(offset int) []byte { return shared.load(swizzle(uint64(start+offset), span), chunkBytes) }
	table, each, pitch := values()[f.format], chunkBytes/f.bytes(), max(span, chunkBytes)
	if !f.transposed { // a chunk is half the depth of one line
		if span != 0 {
			leading = chunkBytes
		}
		for line := range n {
			for half := range 2 {
				f.widen(t.lines[line][half*each:][:each], chunk(line/8*stride+line%8*pitch+half*leading), table)
			}
		}
	} else { // a chunk is one step of depth in eight lines
		if span == 0 {
			leading, stride = stride, leading
		}
		var across [8]float32
		for line := 0; line < n; line += 8 {
			for k := range 16 {
				f.widen(across[:], chunk(2*line/pitch*leading+2*line%pitch+k/8*stride+k%8*pitch), table)
				for i, x := range across {
					t.lines[line+i][k] = x
				}
			}
		}
	}
	t.survey(f, n)
}

// collect reads A from a warpgroup's registers. A lane's four hold 4 bytes each: of two rows that are 8
// apart, and then of the same rows 16 bytes on.
func (t *tile) collect(group []warp, f *factor, fragments []operand) {
	for i := range group {
		for j, o := range fragments {
			t.take(&group[i], f, o, 16*i+j%2*8, j/2)
		}
	}
	t.survey(f, productRows)
}

// take reads half the depth of eight lines from a register. Each four lanes hold one line.
func (t *tile) take(w *warp, f *factor, o operand, line, half int) {
	table, each := values()[f.format], chunkBytes/f.bytes()
	var chunk [chunkBytes]byte
	for lane, x := range w.defined(o, allLanes) {
		if le.PutUint32(chunk[lane%4*4:], uint32(x)); lane%4 == 3 {
			f.widen(t.lines[line+lane/4][half*each:][:each], chunk[:], table)
		}
	}
}

// survey applies the factor's sign, and notes where work can be spared.
func (t *tile) survey(f *factor, n int) {
	depth := depthBytes / f.bytes()
	t.finite = true
	for group := range n / 8 {
		var largest uint32
		for line := range 8 {
			line := t.lines[8*group+line][:depth]
			for k, x := range line {
				if largest = max(largest, math.Float32bits(x)<<1); f.negated {
					line[k] = -x
				}
			}
		}
		t.nonzero[group], t.finite = largest != 0, t.finite && largest < 0xff<<24
	}
}

// accumulate adds to a warp's sums, for its 16 rows. Each four registers hold 8 columns: a lane has two
// neighbours in a row, and then the same two 8 rows down.
func (t *tiles) accumulate(w *warp, p *multiplication, row int) {
	depth, finite := depthBytes/p.a.bytes(), t.a.finite && t.b.finite
	if finite && !t.a.nonzero[row/8] && !t.a.nonzero[row/8+1] {
		return
	}
	for group := range p.columns / 8 {
		if finite && !t.b.nonzero[group] {
			continue
		}
		var sums [4]*lanes
		for i := range sums {
			sums[i] = &w.registers[p.sums[4*group+i]].lanes
		}
		for lane := range warpSize {
			upper, lower := &t.a.lines[row+lane/4], &t.a.lines[row+lane/4+8]
			left, right := &t.b.lines[8*group+lane%4*2], &t.b.lines[8*group+lane%4*2+1]
			var s0, s1, s2, s3 float32
			for k := range upper[:depth] {
				s0, s1 = s0+upper[k]*left[k], s1+upper[k]*right[k]
				s2, s3 = s2+lower[k]*left[k], s3+lower[k]*right[k]
			}
			sums[0][lane], sums[1][lane] = fromFloat(toFloat(sums[0][lane])+s0), fromFloat(toFloat(sums[1][lane])+s1)
			sums[2][lane], sums[3][lane] = fromFloat(toFloat(sums[2][lane])+s2), fromFloat(toFloat(sums[3][lane])+s3)
		}
	}
}
