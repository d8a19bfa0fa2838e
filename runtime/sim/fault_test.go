package sim_test

import (
	"errors"
	"fmt"
	"os"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/gocompile/gocompile/codegen/ptx/tma"
	"github.com/gocompile/gocompile/runtime/gpu/driver"
)

// inTurn makes blocks run one at a time. Those that race are racing goroutines otherwise.
func inTurn(t *testing.T) {
	before := runtime.GOMAXPROCS(1)
	t.Cleanup(func() { runtime.GOMAXPROCS(before) })
}

// TestFaults runs each kernel of testdata/faults.txt twice: as it is, and mended.
func TestFaults(t *testing.T) {
	inTurn(t)
	text, err := os.ReadFile("testdata/faults.txt")
	check(t, err)
	for _, section := range strings.Split(string(text), "\n== ")[1:] {
		heading, body, _ := strings.Cut(section, "\n")
		name, shape, _ := strings.Cut(heading, ": ")
		t.Run(name, func(t *testing.T) {
			var k kernel
			_, err := fmt.Sscanf(shape, "%dx%d", &k.blocks, &k.threads)
			check(t, err)
			try := func(without string) error {
				lines := slices.DeleteFunc(strings.Split(body, "\n"), func(line string) bool { return strings.HasPrefix(line, without) })
				for i, line := range lines {
					lines[i] = strings.TrimLeft(line, "+-")
				}
				g := newGPU(t)
				k.body, k.in, k.out = strings.Join(lines, "\n"), g.upload(make([]byte, 4096)), g.alloc(4096)
				m, err := g.Encode(tma.Map{Base: k.in, ElementBytes: 2, Dims: []int{32, 64}, Strides: []int{64}, Box: []int{32, 64}})
				check(t, err)
				k.table = g.upload(m[:])
				return g.try(k)
			}

			err = try("+")
			before, want, _ := strings.Cut(k.text(), "// want ")
			want, _, _ = strings.Cut(want, "\n")
			wantError(t, err, "kernel test", fmt.Sprint("PTX line ", strings.Count(before, "\n")+1), want)
			check(t, try("-"))
			assemble(t, k)
		})
	}
}

func TestKernelsCannotUseFreedMemory(t *testing.T) {
	g := newGPU(t)
	k := kernel{body: "ld.global.u32 %r0, [%mine];", threads: 1, in: g.upload(make([]byte, 4))}
	check(t, g.try(k))
	check(t, g.Free(k.in))
	g.upload(make([]byte, 4))
	wantError(t, g.try(k), "freed allocation")
}

func TestTheFirstBlockToFailIsReported(t *testing.T) {
	k := kernel{body: "mov.u32 %r0, %ctaid.x; setp.ge.u32 %p0, %r0, 5; @%p0 trap;", threads: 1, blocks: 100}
	for range 20 {
		wantError(t, newGPU(t).try(k), "block 5, thread 0")
	}
}

func TestAWriteOverAnotherBlocksInputShowsByTheSecondLaunch(t *testing.T) {
	g := newGPU(t)
	k := kernel{threads: 1, blocks: 64, in: g.upload(make([]byte, 4))}
	k.body = "mov.u32 %r0, %ctaid.x; setp.eq.u32 %p0, %r0, 63; @!%p0 ld.u32 %r1, [%in]; @%p0 st.u32 [%in], 1;"
	inTurn(t)
	l := k.launch()
	var err error
	l.Function, err = g.Load(k.text(), "test", l.SharedBytes)
	check(t, errors.Join(err, g.stream.Launch(l), g.stream.Launch(l)))
	wantError(t, g.stream.Synchronize(), "block 62", "reads global memory that block 63 of this grid wrote")
}

func TestLaterGridsMayRewriteMemory(t *testing.T) {
	g := newGPU(t)
	k := kernel{threads: 1, blocks: 30000, out: g.alloc(30000)}
	k.body = "mov.u32 %r0, %ctaid.x; mad.wide.u32 %to, %r0, 1, %out; st.global.u8 [%to], %r0;"
	for range 3 { // more blocks than memory has tags
		check(t, g.try(k))
	}
}

func TestMalformedText(t *testing.T) {
	for body, want := range map[string]string{
		"add.u32 %r0, %r1 %r2;":       `found "%r2"`,
		"add.u32 %r0, %r1, 0x;":       "not a number",
		"add.u32 %r0, %r1;":           "too few operands",
		"add.u32 %r0, %t, %t, %t;":    "too many operands",
		"add.u32 %r16, %t, %t;":       "not a declared register",
		"add.u32 %d0, %t, %t;":        "%d0 is a .b64",
		"add.u32 %f0, %t, %t;":        "%f0 is a .f32",
		"ld.v2.u32 {%r0}, [%in];":     "needs 2",
		"bra nowhere;":                "not a label",
		"{ inner: ret; } bra inner;":  "not a label",
		"call.uni absent, ();":        "does not define",
		".reg .b24 odd;":              "unknown type",
		"cvt.f16.f32 %h0, %f0;":       "needs .rn",
		"cvt.rn.e4m3x2.f16x2 %h0,%t;": "needs .satfinite",
	} {
		wantError(t, newGPU(t).try(kernel{body: body, threads: 1}), "PTX line 23", want)
	}
	whole := kernel{body: "{ ld.v2.u32 {%r0, %r1}, [%in+8]; }", threads: 1}.text()
	for end := range len(whole) - 1 {
		if _, err := newGPU(t).Load(whole[:end], "test", 0); err == nil {
			t.Fatalf("loaded the first %d bytes of a kernel", end)
		}
	}
}

func TestLaunchLimits(t *testing.T) {
	k := kernel{threads: 64}
	for want, spoil := range map[string]func(*driver.Launch){
		"a block can have 232448": func(l *driver.Launch) { l.SharedBytes = 227<<10 + 1 },
		"maxntid":                 func(l *driver.Launch) { l.Block = [3]int{33, 2, 1} },
		"[0 1 1] blocks":          func(l *driver.Launch) { l.Grid[0] = 0 },
		"[1 65536 1] blocks":      func(l *driver.Launch) { l.Grid[1] = 65536 },
		"with 2 parameters":       func(l *driver.Launch) { l.Params = l.Params[:2] },
		"parameter 1 has 4 bytes": func(l *driver.Launch) { l.Params[1] = l.Params[1][:4] },
	} {
		l := k.launch()
		spoil(&l)
		wantError(t, newGPU(t).run(k.text(), "test", l), "kernel test", want)
	}
	g, l := newGPU(t), k.launch()
	wantError(t, g.stream.Launch(l), "not loaded")
	var err error
	l.Function, err = g.Load(k.text(), "test", 16)
	check(t, err)
	wantError(t, g.stream.Launch(l), "allowed 16")
	l.SharedBytes = 227 << 10
	check(t, g.run(k.text(), "test", l))
	wantError(t, g.run(strings.Replace(k.text(), "maxntid 64", "reqntid 96", 1), "test", l), "reqntid")
}
