package sim_test

import (
	"encoding/binary"
	"fmt"
	"math/bits"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"
)

// TestInstructions checks the results in testdata/results.txt.
func TestInstructions(t *testing.T) {
	text, err := os.ReadFile("testdata/results.txt")
	check(t, err)
	all := kernel{threads: 1}
	for line := range strings.Lines(string(text)) {
		code, result, ok := strings.Cut(strings.TrimSpace(line), " => ")
		if !ok {
			continue
		}
		want, err := strconv.ParseUint(result, 16, 64)
		check(t, err)
		size := len(result) / 2
		store := map[int]string{0: "selp.b16 %h0, 1, 0, %p0; st.b8 [%out], %h0;", 2: "st.b16 [%out], %h0;", 4: "st.b32 [%out], %r0;", 8: "st.b64 [%out], %d0;"}[size]
		g := newGPU(t)
		k := kernel{body: code + ";" + store, threads: 1, out: g.upload(make([]byte, 8))}
		if err := g.try(k); err != nil {
			t.Error(err)
		} else if got := binary.LittleEndian.Uint64(g.download(k.out, 8)); got != want {
			t.Errorf("%s gives %x, want %s", code, got, result)
		}
		all.body += k.body + "\n"
	}
	assemble(t, all)
}

// TestThreadsTogether runs bodies that leave a result in each thread's %r0.
func TestThreadsTogether(t *testing.T) {
	pick := func(condition bool, yes, no int) int {
		if condition {
			return yes
		}
		return no
	}
	const matrices = `mad.lo.u32 %r1, %t, 0x20002, 0x10000; st.shared.u32 [%slot], %r1; bar.sync 0;
		and.b32 %r1, %t, 7; mad.lo.u32 %r1, %r1, 16, %s;`
	for _, c := range []struct {
		module, body string
		want         func(t int) int
	}{
		{"", "shfl.sync.up.b32 %r0, %t, 3, 0, -1;", func(t int) int { return pick(t%32 < 3, t, t-3) }},
		{"", "shfl.sync.down.b32 %r0, %t, 3, 0x181f, -1;", func(t int) int { return pick(t%8 > 4, t, t+3) }},
		{"", "shfl.sync.idx.b32 %r0, %t, 9, 0x181f, -1;", func(t int) int { return t&^7 + 1 }},
		{"", "shfl.sync.down.b32 %r0|%p0, %t, 30, 31, -1; selp.b32 %r0, %r0, 99, %p0;", func(t int) int { return pick(t%32 < 2, t+30, 99) }},
		{"", "vote.sync.ballot.b32 %r0, !%first, -1;", func(t int) int { return pick(t < 32, -2, -1) }},
		{"", "vote.sync.any.pred %p0, %first, -1; selp.b32 %r0, 1, 0, %p0;", func(t int) int { return pick(t < 32, 1, 0) }},
		{"", "vote.sync.all.pred %p0, !%first, -1; selp.b32 %r0, 1, 0, %p0;", func(t int) int { return t / 32 }},
		{"", "vote.sync.uni.pred %p0, %first, -1; selp.b32 %r0, 1, 0, %p0;", func(t int) int { return t / 32 }},
		{"", "sub.s32 %r1, 5, %t; redux.sync.min.s32 %r0, %r1, -1;", func(t int) int { return 5 - (t | 31) }},
		{"", "and.b32 %r1, %t, 16; shl.b32 %r1, 0xffff, %r1; redux.sync.add.u32 %r0, %t, %r1;", func(t int) int { return t&^15*16 + 120 }},
		{"", "and.b32 %r1, %t, 3; match.any.sync.b32 %r0, %r1, -1;", func(t int) int { return 0x11111111 << (t % 4) }},
		{"", "min.u32 %r1, %t, 9; match.all.sync.b32 %r0, %r1, -1;", func(t int) int { return pick(t < 32, 0, -1) }},
		{"", "elect.sync _|%p0, -1; bar.red.popc.u32 %r0, 1, %p0;", func(int) int { return 2 }},
		{"", "bar.red.or.pred %p0, 0, %first; bar.red.and.pred %p1, 0, 64, %first; selp.b32 %r0, 1, 0, %p0; @%p1 trap;", func(int) int { return 1 }},
		{"", "mov.u32 %r0, %lanemask_lt;", func(t int) int { return 1<<(t%32) - 1 }},
		{"", "@%first st.shared.u32 [%s], 0; bar.sync 0; red.shared.add.u32 [%s], %t; bar.sync 0; ld.shared.u32 %r0, [%s];", func(int) int { return 63 * 32 }},
		{"", "atom.global.max.s32 %r1, [%in], %t; bar.sync 0; ld.volatile.global.u32 %r0, [%in];", func(int) int { return 63 }},
		{"", "atom.cas.b32 %r1, [%mine], 0, %t; atom.cas.b32 %r1, [%mine], 5, 77; atom.exch.b32 %r0, [%mine], 1;", func(t int) int { return pick(t == 5, 77, t) }},
		{"", matrices + "ldmatrix.sync.aligned.m8n8.x1.shared.b16 {%r0}, [%r1];", func(t int) int { return t%32*0x20002 + 0x10000 }},
		{"", matrices + "ldmatrix.sync.aligned.m8n8.x1.trans.shared.b16 {%r0}, [%r1];", func(t int) int { return (t%4*16+t%32/4)*0x10001 + 0x80000 }},
		{"", "cvt.u64.u32 %d0, %slot; cvta.shared.u64 %d0, %d0; st.u32 [%d0], %t; cvta.to.shared.u64 %d0, %d0; ld.shared.u32 %r0, [%d0];", func(t int) int { return t }},
		{"", ".local .align 4 .b8 depot[8]; mov.u64 %d0, depot; cvta.local.u64 %d0, %d0; st.u32 [%d0+4], %t; ld.local.u32 %r0, [depot+4];", func(t int) int { return t }},
		{".const .align 2 .s16 table[4] = {7, -8, 9};", "and.b32 %r1, %t, 3; mov.u64 %d0, table; mad.wide.u32 %d0, %r1, 2, %d0; ld.const.s16 %r0, [%d0];",
			func(t int) int { return []int{7, -8, 9, 0}[t%4] }},
		{`.func (.param .b32 result) clamp(.param .b32 x) { .reg .b32 %r<1>; .reg .pred big; ld.param.b32 %r0, [x];
			st.param.b32 [result+0], 9; setp.gt.u32 big, %r0, 9; @big ret; st.param.b32 [result], %r0; ret; }`,
			"{ .param .b32 a; .param .b32 b; st.param.b32 [a], %t; call.uni (b), clamp, (a); ld.param.b32 %r0, [b]; }", func(t int) int { return min(t, 9) }},

		// Lanes meet again, though the place comes first in the text, and a loop's exit lies inside it.
		{"", `mov.u32 %r1, %t; mov.u32 %r2, 0; bra head;
			after: activemask.b32 %r0; add.u32 %r0, %r0, %r2; bra end;
			odd: add.u32 %r2, %r2, 1; bra next;
			head: setp.eq.u32 %p0, %r1, 0; @%p0 bra after; and.b32 %r3, %r1, 1; setp.ne.u32 %p1, %r3, 0; @%p1 bra odd;
			next: shr.u32 %r1, %r1, 1; bra head;
			end:`, func(t int) int { return bits.OnesCount(uint(t)) - 1 }},
		// One lane waits for another of its warp, and a warp spins for a later one.
		{"", `@%first mbarrier.init.shared.b64 [%s], 63; bar.sync 0; @!%first bra signal;
			wait: mbarrier.try_wait.parity.shared.b64 %p0, [%s], 0; @!%p0 bra wait; ld.shared.u32 %r0, [%s+12]; bra end;
			signal: st.shared.u32 [%slot+8], 1; mbarrier.arrive.shared.b64 _, [%s]; mov.u32 %r0, 1;
			end:`, func(int) int { return 1 }},
		{"", `setp.eq.u32 %p0, %t, 32; @%p0 st.volatile.global.u32 [%in], 3;
			spin: ld.volatile.global.u32 %r0, [%in]; setp.eq.u32 %p0, %r0, 0; @%p0 bra spin;`, func(int) int { return 3 }},
		// A barrier does without threads that have exited, and a test of a phase can fail.
		{"", "setp.gt.u32 %p0, %t, 9; @%p0 st.u32 [%to], 10; @%p0 ret; bar.red.popc.u32 %r0, 0, %warp0;", func(int) int { return 10 }},
		{"", "@%first mbarrier.init.shared.b64 [%s], 1; bar.sync 0; mbarrier.test_wait.parity.shared.b64 %p0, [%s], 0; selp.b32 %r0, 1, 2, %p0;", func(int) int { return 2 }},
	} {
		t.Run("", func(t *testing.T) {
			g := newGPU(t)
			k := kernel{module: c.module, body: c.body + "\nst.global.u32 [%to], %r0;", threads: 64, in: g.upload(make([]byte, 256)), out: g.alloc(256)}
			check(t, g.try(k))
			for i, got := range slices.Collect(slices.Chunk(g.download(k.out, 256), 4)) {
				if got, want := binary.LittleEndian.Uint32(got), uint32(c.want(i)); got != want {
					t.Fatalf("%s\ngives thread %d %#x, want %#x", c.body, i, got, want)
				}
			}
			assemble(t, k)
		})
	}
}

func TestThreeDimensions(t *testing.T) {
	g := newGPU(t)
	k := kernel{body: "mov.u32 %r0, 0;", threads: 42, out: g.alloc(42 * 24 * 4)}
	for _, index := range []string{"ctaid.z", "ctaid.y", "ctaid.x", "tid.z", "tid.y", "tid.x"} {
		k.body += fmt.Sprintf("mov.u32 %%r1, %%%s; mov.u32 %%r2, %%n%[1]s; mad.lo.u32 %%r0, %%r0, %%r2, %%r1;", index)
	}
	k.body += "mad.wide.u32 %to, %r0, 4, %out; mov.u32 %r1, %laneid; st.u32 [%to], %r1;"
	l := k.launch()
	l.Grid, l.Block = [3]int{2, 3, 4}, [3]int{7, 3, 2}
	check(t, g.run(k.text(), "test", l))
	for i, lane := range slices.Collect(slices.Chunk(g.download(k.out, 42*24*4), 4)) {
		if int(lane[0]) != i%42%32 {
			t.Fatalf("thread %d is lane %d", i, lane[0])
		}
	}
}
