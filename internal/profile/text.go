package profile

import (
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/gocompile/gocompile/runtime/units"
)

// Seconds gives a time to three figures.
func Seconds(seconds float64) string {
	return units.Duration(time.Duration(seconds * float64(time.Second)))
}

// WriteText writes the peaks, the kinds, the slowest top kernels (or with 0, all) and the floor.
func (t Table) WriteText(w io.Writer, top int) error {
	var lines []string
	say := func(format string, args ...any) { lines = append(lines, fmt.Sprintf(format, args...)) }

	p, bf16 := t.Peaks, ""
	if p.BF16Dot > 0 {
		bf16 = fmt.Sprintf("bf16 dot %.0f GFLOP/s, ", p.BF16Dot)
	}
	if p.GPU != "" {
		say("on %s, the peaks are the targets for an H100: bf16 products %.0f GFLOP/s, memory %.0f GB/s", p.GPU, p.BF16Dot, p.Memory)
	} else {
		say("peaks on %s (%s): f32 FMA %.0f GFLOP/s, %smemory %.1f GB/s over %s",
			units.Count(p.Threads, "thread"), p.Vectors, p.FMA, bf16, p.Memory, units.Bytes(p.MemoryBytes))
	}

	const columns = "calls\ttime\tof step\tGFLOP/s\tGB/s\tof peak"
	say("\na typical compiled step of %s, with each launch at its median time:\n\nkind\t%s", Seconds(t.Seconds), columns)
	for _, r := range t.Kinds {
		say("%s\t%s", r.Kind, r.figures())
	}
	say("outside kernels\t\t%s\t%s\t\t\t", Seconds(t.OutsideSeconds), percent(t.OutsideSeconds/t.Seconds))

	shown := t.Kernels
	if top > 0 && top < len(shown) {
		shown = shown[:top]
	}
	say("\nkernel\tkind\tsizes\t%s\tsource", columns)
	for _, r := range shown {
		say("%s\t%s\t%s\t%s\t%s", r.Name, r.Kind, r.Sizes, r.figures(), r.source())
	}
	if rest := t.Kernels[len(shown):]; len(rest) > 0 {
		var sum Row
		for _, r := range rest {
			sum.Calls, sum.Seconds = sum.Calls+r.Calls, sum.Seconds+r.Seconds
		}
		say("%d more\t\t\t%d\t%s\t%s\t\t\t\t", len(rest), sum.Calls, Seconds(sum.Seconds), percent(sum.Seconds/t.Seconds))
	}

	f := t.Floor
	say("\nfloor %s, %s of that step: %s for %.3g GFLOP of products, %s for %s in other kernels\n",
		Seconds(f.Seconds), percent(f.Seconds/t.Seconds), Seconds(f.ProductSeconds), float64(f.ProductFLOPs)/giga,
		Seconds(f.OtherSeconds), units.Bytes(f.OtherBytes))
	if slices.ContainsFunc(slices.Concat(t.Kinds, shown), Row.beatsMemory) {
		say("* Faster than memory: the data is in cache. Such kernels can beat their part of the floor.")
	}
	if p.GPU == "" && slices.ContainsFunc(shown, func(r Row) bool { return r.Peak != memoryPeak && r.ShareOfPeak > 1 }) {
		say("A product beat its peak, so that is too low: other work had the cores while it was measured.")
	}
	say("Attention counts the blocks that its mask leaves, and grouped products the rows in their groups.")

	var text strings.Builder
	aligned := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
	_, _ = io.WriteString(aligned, strings.Join(lines, "\n")+"\n") // a Builder takes anything
	_ = aligned.Flush()
	for line := range strings.Lines(text.String()) {
		if _, err := fmt.Fprintln(w, strings.TrimRight(line, " \n")); err != nil {
			return err
		}
	}
	return nil
}

func (r Row) beatsMemory() bool { return r.Peak == memoryPeak && r.ShareOfPeak > 1 }

func (r Row) figures() string {
	gflops, peak := "", fmt.Sprintf("%.0f%% %s", 100*r.ShareOfPeak, r.Peak)
	if r.Peak != memoryPeak {
		gflops = fmt.Sprintf("%.1f", r.GFLOPs)
	}
	if r.beatsMemory() {
		peak += "*"
	}
	return fmt.Sprintf("%d\t%s\t%s\t%s\t%.1f\t%s", r.Calls, Seconds(r.Seconds), percent(r.ShareOfStep), gflops, r.GBPerSecond, peak)
}

// source gives the row's first line, and how many more it has.
func (r Row) source() string {
	switch len(r.Sources) {
	case 0:
		return ""
	case 1:
		return filepath.Base(r.Sources[0])
	}
	return fmt.Sprintf("%s +%d", filepath.Base(r.Sources[0]), len(r.Sources)-1)
}

func percent(share float64) string { return fmt.Sprintf("%.1f%%", 100*share) }
