package profile

import (
	"cmp"
	"slices"

	"github.com/gocompile/gocompile/codegen/cpu"
	"github.com/gocompile/gocompile/runtime"
)

// Table is where one step's time went.
type Table struct {
	Peaks   Peaks   `json:"peaks"`
	Seconds float64 `json:"step_seconds"`
	// OutsideSeconds is the part spent in no kernel: replaying the step, and making its batches.
	OutsideSeconds float64 `json:"outside_kernels_seconds"`
	Floor          Floor   `json:"floor"`
	Kinds          []Row   `json:"kinds"`   // slowest first
	Kernels        []Row   `json:"kernels"` // likewise
}

// Peaks is [runtime.Peaks] in the table's units.
type Peaks struct {
	GPU         string  `json:"gpu,omitempty"`
	Threads     int     `json:"threads"`
	Vectors     string  `json:"vectors"`
	FMA         float64 `json:"fma_gflops"`
	BF16Dot     float64 `json:"bf16_dot_gflops,omitempty"`
	Memory      float64 `json:"memory_gb_per_second"`
	MemoryBytes int     `json:"memory_probe_bytes"`
	CoreShare   float64 `json:"core_share"`
}

// Floor is how long a step's kernels would take at the peaks.
type Floor struct {
	Seconds        float64 `json:"seconds"`
	ProductFLOPs   int     `json:"product_flops"`
	ProductSeconds float64 `json:"product_seconds"`
	OtherBytes     int     `json:"other_bytes"`
	OtherSeconds   float64 `json:"other_seconds"`
}

// Row sums the launches of one kernel over the same sizes, or all those of one kind.
type Row struct {
	Name  string `json:"name,omitempty"`
	Kind  string `json:"kind"`
	Sizes string `json:"sizes,omitempty"`
	// Peak names what the row is measured against: "fma", "bf16_dot", on a GPU "bf16_target", or "memory".
	Peak string `json:"peak"`

	Calls   int     `json:"calls"`
	Seconds float64 `json:"seconds"`
	FLOPs   int     `json:"flops"`
	Bytes   int     `json:"bytes"`

	GFLOPs      float64 `json:"gflops"`
	GBPerSecond float64 `json:"gb_per_second"`
	ShareOfStep float64 `json:"share_of_step"`
	ShareOfPeak float64 `json:"share_of_peak"` // above 1 if the data came from a cache

	Sources []string `json:"sources,omitempty"`
}

const memoryPeak, giga = "memory", 1e9

var peakNames = map[cpu.Multiplier]string{cpu.NoProducts: memoryPeak, cpu.FMA: "fma", cpu.BF16Dot: "bf16_dot", cpu.BF16Triples: "bf16x6"}

// NewTable sums the launches of a step.
func NewTable(step Step, p runtime.Peaks) Table {
	t := Table{
		Peaks:   Peaks{p.GPU, p.Threads, p.Vectors, p.FMA / giga, p.BF16Dot / giga, p.Memory / giga, p.MemoryBytes, p.CoreShare},
		Seconds: step.Took.Seconds(), OutsideSeconds: step.outside().Seconds(),
	}
	var kinds, kernels tally
	rates := [...]float64{cpu.FMA: p.FMA, cpu.BF16Dot: p.BF16Dot, cpu.BF16Triples: p.BF16Dot / cpu.TripleProducts}
	for _, s := range step.Samples {
		floor := float64(s.Bytes) / p.Memory
		if s.Multiplier == cpu.NoProducts {
			t.Floor.OtherBytes, t.Floor.OtherSeconds = t.Floor.OtherBytes+s.Bytes, t.Floor.OtherSeconds+floor
		} else {
			floor = float64(s.FLOPs) / rates[s.Multiplier]
			t.Floor.ProductFLOPs, t.Floor.ProductSeconds = t.Floor.ProductFLOPs+s.FLOPs, t.Floor.ProductSeconds+floor
		}
		peak := peakNames[s.Multiplier]
		if s.Queued && s.HasProducts() {
			peak = "bf16_target"
		}
		kinds.add(rowKey{kind: s.Kind, peak: peak}, s, floor, nil)
		kernels.add(rowKey{s.Name, s.Kind, sizes(s), peak}, s, floor, sources(s))
	}
	t.Floor.Seconds = t.Floor.ProductSeconds + t.Floor.OtherSeconds
	t.Kinds, t.Kernels = kinds.rows(t.Seconds), kernels.rows(t.Seconds)
	return t
}

type rowKey struct{ name, kind, sizes, peak string }

// tally holds unfinished rows, in the order of their first launches.
type tally struct {
	sums   []Row
	floors []float64
	index  map[rowKey]int
}

func (t *tally) add(key rowKey, s runtime.Sample, floor float64, lines []string) {
	at, known := t.index[key]
	if !known {
		if t.index == nil {
			t.index = map[rowKey]int{}
		}
		at, t.index[key] = len(t.sums), len(t.sums)
		t.sums, t.floors = append(t.sums, Row{Name: key.name, Kind: key.kind, Sizes: key.sizes, Peak: key.peak}), append(t.floors, 0)
	}
	r := &t.sums[at]
	r.Calls, r.Seconds, r.FLOPs, r.Bytes = r.Calls+1, r.Seconds+s.Took.Seconds(), r.FLOPs+s.FLOPs, r.Bytes+s.Bytes
	t.floors[at] += floor
	for _, line := range lines {
		if !slices.Contains(r.Sources, line) {
			r.Sources = append(r.Sources, line)
		}
	}
}

func (t *tally) rows(stepSeconds float64) []Row {
	rows := slices.Clone(t.sums)
	for i := range rows {
		if r := &rows[i]; r.Seconds > 0 { // a coarse clock can miss a launch
			r.GFLOPs, r.GBPerSecond = float64(r.FLOPs)/r.Seconds/giga, float64(r.Bytes)/r.Seconds/giga
			r.ShareOfStep, r.ShareOfPeak = r.Seconds/stepSeconds, t.floors[i]/r.Seconds
		}
	}
	slices.SortStableFunc(rows, func(a, b Row) int { return cmp.Compare(b.Seconds, a.Seconds) })
	return rows
}
