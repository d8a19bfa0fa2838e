package sim_test

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/gocompile/gocompile/codegen/ptx/tma"
	"github.com/gocompile/gocompile/runtime/gpu/driver"
)

// swizzled returns the place of a byte, as the manual's figures draw it: 16-byte cells in lines of 128 bytes,
// with a pattern that repeats after 2, 4 or 8 lines.
func swizzled(offset, span int) int {
	line, cell := offset/128, offset%128/16
	return 128*line + 16*(cell^line%max(span/16, 1)) + offset%16
}

// mode is a layout in the manual's notation: a coordinate is split over the shape, first part fastest.
type mode struct{ shape, stride []int }

func (m mode) offset(x int) (offset int) {
	for i, size := range m.shape {
		offset, x = offset+x%size*m.stride[i], x/size
	}
	return offset
}

// canonical lays a matrix out as the manual's table of canonical layouts says, and returns its descriptor.
func canonical(image []byte, start int, values []float64, e element, span int, transposed bool) uint64 {
	const many = 64
	size, cells, depth := e.bytes, max(span/16, 1), 32/e.bytes
	each := 16 / size
	var leading, stride int
	var lines, depths mode
	switch {
	case !transposed && span == 0:
		leading, stride = 144, 320
		lines, depths = mode{[]int{8, many}, []int{16, stride}}, mode{[]int{each, 2}, []int{size, leading}}
	case !transposed:
		leading, stride = 16, 8*span
		lines, depths = mode{[]int{8, many}, []int{span, stride}}, mode{[]int{each, 2}, []int{size, 16}}
	case span == 0:
		leading, stride = 144, 320
		lines, depths = mode{[]int{each, many}, []int{size, stride}}, mode{[]int{8, many}, []int{16, leading}}
	default:
		leading, stride = 24*span, 8*span
		lines, depths = mode{[]int{each, cells, many}, []int{size, 16, leading}}, mode{[]int{8, many}, []int{span, stride}}
	}
	for i, x := range values {
		copy(image[swizzled(start+lines.offset(i/depth)+depths.offset(i%depth), span):], e.encode([]float64{x}))
	}
	return uint64(1024+start)>>4 | uint64(leading)>>4<<16 | uint64(stride)>>4<<32 | map[int]uint64{128: 1, 64: 2, 32: 3}[span]<<62
}

const loadImage = `@%first mbarrier.init.shared.b64 [%s+32760], 1; bar.sync 0;
@%first mbarrier.arrive.expect_tx.shared.b64 _, [%s+32760], 24576;
@%first cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%s], [%in], 24576, [%s+32760];
wait: mbarrier.try_wait.parity.shared.b64 %p0, [%s+32760], 0; @!%p0 bra wait;
`

func TestProducts(t *testing.T) {
	for _, types := range [][2]string{{"bf16", "bf16"}, {"f16", "f16"}, {"tf32", "tf32"}, {"e4m3", "e5m2"}, {"e5m2", "e4m3"}} {
		for _, span := range []int{0, 32, 64, 128} {
			for _, form := range []string{"plain", "registers", "transposed"} {
				if form != "transposed" || elements[types[0]].bytes == 2 {
					t.Run(fmt.Sprint(types, span, form), func(t *testing.T) { testProduct(t, types, span, form) })
				}
			}
		}
	}
}

// testProduct computes a·b - 2·a·b in three steps.
func testProduct(t *testing.T, types [2]string, span int, form string) {
	const n = 88
	g, random, e := newGPU(t), rand.New(rand.NewPCG(3, 4)), elements[types[0]]
	depth := 32 / e.bytes
	a, b := make([]float64, 64*depth), make([]float64, n*depth)
	for _, values := range [][]float64{a[:40*depth], b[16*depth:]} { // the rest is padding
		for i := range values {
			values[i] = float64(random.IntN(15) - 7)
		}
	}
	image := make([]byte, 24576)
	left := fmt.Sprint(int64(canonical(image, 0, a, e, span, form == "transposed")))
	right := int64(canonical(image, 12288, b, elements[types[1]], span, form == "transposed"))
	k := kernel{body: loadImage, threads: 128, in: g.upload(image), out: g.alloc(64 * n * 4)}
	flags := map[string]string{"plain": ", 0, 0", "registers": ", 0", "transposed": ", 1, 1"}[form]
	if e.bytes != 2 {
		flags = ""
	}
	k.body += "shr.u32 %r4, %t, 5; bfe.u32 %r5, %t, 2, 3; mad.lo.u32 %r4, %r4, 16, %r5; and.b32 %r5, %t, 3;\n" // row and pair
	if form == "registers" {
		k.table, left = g.upload(e.encode(a)), "{%r0, %r1, %r2, %r3}"
		k.body += `mad.wide.u32 %d0, %r4, 32, %map; mad.wide.u32 %d0, %r5, 4, %d0;
			ld.u32 %r0, [%d0]; ld.u32 %r1, [%d0+256]; ld.u32 %r2, [%d0+16]; ld.u32 %r3, [%d0+272];`
	}
	var sums []string
	for i := range n / 2 {
		sums = append(sums, fmt.Sprintf("%%f%d", i))
	}
	k.body += "wgmma.fence.sync.aligned;\n"
	for _, scales := range []string{"0, 1, 1", "1, -1, 1", "1, 1, -1"} {
		k.body += fmt.Sprintf("wgmma.mma_async.sync.aligned.m64n%dk%d.f32.%s.%s {%s}, %s, %d, %s%s;\n",
			n, depth, types[0], types[1], strings.Join(sums, ", "), left, right, scales, flags)
	}
	k.body += fmt.Sprintf(`wgmma.commit_group.sync.aligned; wgmma.wait_group.sync.aligned 0;
		mad.wide.u32 %%to, %%r4, %d, %%out; mad.wide.u32 %%to, %%r5, 8, %%to;`, 4*n)
	for i, sum := range sums {
		k.body += fmt.Sprintf("st.f32 [%%to+%d], %s;\n", 4*(i/2%2*8*n+i/4*8+i%2), sum)
	}
	check(t, g.try(k))
	want := multiply(a, b, 64, n, depth, false, true)
	for i, got := range elements["fp32"].decode(g.download(k.out, 64*n*4)) {
		if got != -want[i] {
			t.Fatalf("row %d, column %d is %v, want %v", i/n, i%n, got, -want[i])
		}
	}
	if span == 0 {
		assemble(t, k)
	}
}

// TestBoxes loads a box that overhangs a tensor, and stores it in another of the same shape.
func TestBoxes(t *testing.T) {
	for rank := 1; rank <= 5; rank++ {
		for _, span := range []int{0, 32, 64, 128} {
			for _, corner := range [][]int{{8, 1, 0, 2, 1}, {-8, -1, 1, -1, 0}} {
				t.Run(fmt.Sprint(rank, span, corner), func(t *testing.T) { testBox(t, rank, span, corner[:rank]) })
			}
		}
	}
}

func testBox(t *testing.T, rank, span int, corner []int) {
	g, random := newGPU(t), rand.New(rand.NewPCG(5, 6))
	strides := []int{2, 48, 256, 1024, 4096}
	m := tma.Map{
		ElementBytes: 2, Dims: []int{21, 5, 3, 3, 2}[:rank], Strides: strides[1:rank],
		Box: []int{max(span, 16) / 2, 8, 2, 2, 2}[:rank], Swizzle: span,
	}
	source, boxBytes := make([]byte, 8192), 2
	for i := range source {
		source[i] = byte(1 + random.IntN(255))
	}
	for _, size := range m.Box {
		boxBytes *= size
	}
	var table []byte
	target := g.upload(make([]byte, len(source)))
	for _, m.Base = range []driver.Address{g.upload(source), target} {
		encoded, err := g.Encode(m)
		check(t, err)
		table = append(table, encoded[:]...)
	}
	at := strings.ReplaceAll(strings.Trim(fmt.Sprint(corner), "[]"), " ", ", ")
	k := kernel{threads: 1, table: g.upload(table), out: g.alloc(boxBytes)}
	k.body = fmt.Sprintf(`mbarrier.init.shared.b64 [%%s+32760], 1;
		fence.proxy.tensormap::generic.acquire.gpu [%%map], 128; add.u64 %%d0, %%map, 128;
		fence.proxy.tensormap::generic.acquire.gpu [%%d0], 128;
		cp.async.bulk.tensor.%[1]dd.shared::cluster.global.tile.mbarrier::complete_tx::bytes [%%s], [%%map, {%[2]s}], [%%s+32760];
		mbarrier.arrive.expect_tx.shared.b64 _, [%%s+32760], %[3]d;
		wait: mbarrier.try_wait.parity.shared.b64 %%p0, [%%s+32760], 0; @!%%p0 bra wait;
		cp.async.bulk.global.shared::cta.bulk_group [%%out], [%%s], %[3]d;
		setp.ge.s32 %%p0, %[4]d, 0;
		@%%p0 cp.async.bulk.tensor.%[1]dd.global.shared::cta.bulk_group [%%d0, {%[2]s}], [%%s];
		cp.async.bulk.commit_group; cp.async.bulk.wait_group 0;`, rank, at, boxBytes, corner[0])
	check(t, g.try(k))

	box, stored := make([]byte, boxBytes), make([]byte, len(source))
	for i := range boxBytes / 2 {
		offset, inside := 0, true
		for d, rest := 0, i; d < rank; d, rest = d+1, rest/m.Box[d] {
			x := corner[d] + rest%m.Box[d]
			offset, inside = offset+x*strides[d], inside && x >= 0 && x < m.Dims[d]
		}
		if inside {
			copy(box[swizzled(2*i, span):], source[offset:][:2])
			copy(stored[offset:], source[offset:][:2])
		}
	}
	if !bytes.Equal(g.download(k.out, boxBytes), box) {
		t.Error("shared memory holds the wrong box")
	}
	if corner[0] >= 0 && !bytes.Equal(g.download(target, len(stored)), stored) {
		t.Error("the store wrote the wrong bytes")
	}
}

func TestTensorMapRules(t *testing.T) {
	g := newGPU(t)
	for want, spoil := range map[string]func(*tma.Map){
		"1 to 5 dimensions":          func(m *tma.Map) { m.Dims, m.Box = slices.Repeat(m.Dims, 3), slices.Repeat(m.Box, 3) },
		"1, 2, 4 or 8":               func(m *tma.Map) { m.ElementBytes = 3 },
		"0, 32, 64 or 128":           func(m *tma.Map) { m.Swizzle = 16 },
		"the base":                   func(m *tma.Map) { m.Base += 8 },
		"each dimension":             func(m *tma.Map) { m.Dims[1] = 0 },
		"each stride":                func(m *tma.Map) { m.Strides[0] = 200 },
		"below 2^40":                 func(m *tma.Map) { m.Strides[0] = 1 << 40 },
		"from 1 to 256":              func(m *tma.Map) { m.Box[1] = 257 },
		"a multiple of 16 bytes":     func(m *tma.Map) { m.Box[0] = 4 },
		"within the swizzle's 64 by": func(m *tma.Map) { m.Swizzle = 64 },
	} {
		m := tma.Map{Base: g.alloc(16), ElementBytes: 2, Dims: []int{100, 1 << 32}, Strides: []int{208}, Box: []int{64, 256}, Swizzle: 128}
		_, err := g.Encode(m)
		check(t, err)
		spoil(&m)
		_, err = g.Encode(m)
		wantError(t, err, want)
	}
}
