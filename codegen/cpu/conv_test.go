package cpu_test

import (
	"encoding/binary"
	"math"
	"math/rand/v2"
	"testing"

	"github.com/gocompile/gocompile/codegen/cpu"
	"github.com/gocompile/gocompile/graph"
	"github.com/gocompile/gocompile/graph/kernel"
	"github.com/gocompile/gocompile/graph/kernel/kerneltest"
	"github.com/gocompile/gocompile/passes"
	"github.com/gocompile/gocompile/runtime/interp"
)

const f32Size = 4

// checkConv compares each of the three kernels with the interpreter, on small whole numbers, whose sums are exact. One
// element of the image that the taps see is NaN, and must reach only the sums that it has a part in.
func checkConv(t *testing.T, c kerneltest.Conv, target cpu.Target, rng *rand.Rand) {
	for made := range kernel.ConvDims {
		g := c.Graph(made)
		program := passes.Compile(g, passes.Options{})
		inputs, buffers := make([][]byte, 2), make([]kerneltest.Buffer, len(program.Buffers))
		var out kerneltest.Buffer
		for id, b := range program.Buffers {
			buffers[id] = kerneltest.NewBuffer(t, graph.F32, max(1, b.Bytes/f32Size))
			if b.Place == kernel.Output {
				out = buffers[id]
			}
			for i, spoilt := 0, rng.IntN(1+b.Bytes/f32Size); b.Place == kernel.Input && i < b.Bytes/f32Size; i++ {
				v := float32(rng.IntN(9) - 4)
				if i == spoilt && b.At == made/graph.ConvW {
					v = float32(math.NaN())
				}
				inputs[b.At] = binary.LittleEndian.AppendUint32(inputs[b.At], math.Float32bits(v))
				buffers[id].Set(i, graph.Bits(math.Float32bits(v)))
			}
		}
		want, _, err := interp.Run(g, inputs, nil)
		if err != nil {
			t.Fatal(err)
		}
		for way, run := range map[string]func(*testing.T, cpu.Target, kernel.Call, []kerneltest.Buffer){
			"as bound": cpu.RunScrambled, "in panels": cpu.RunInPanels, "as a product": cpu.RunAsProduct,
		} {
			out.Poison()
			run(t, target, program.Launches[0].Calls[0], buffers)
			for i := range len(want[0]) / f32Size {
				got, w := out.Get(i).Float(graph.F32), graph.Bits(binary.LittleEndian.Uint32(want[0][i*f32Size:])).Float(graph.F32)
				if got != w && (!math.IsNaN(got) || !math.IsNaN(w)) {
					t.Fatalf("%s, element %d is %v, want %v, in\n%s", way, i, got, w, g)
				}
			}
		}
	}
}

func TestConvolutionsMatchTheInterpreter(t *testing.T) {
	same, halving := graph.Sweep{Taps: 3, Stride: 1, Dilation: 1, Padding: 1}, graph.Sweep{Taps: 3, Stride: 2, Dilation: 1, Padding: 1}
	dilated := graph.Sweep{Taps: 3, Stride: 1, Dilation: 24, Padding: 24}
	cpu.OnEachTarget(t, func(t *testing.T, target cpu.Target) {
		rng := kerneltest.Seeded()
		for _, c := range []kerneltest.Conv{
			kerneltest.NewConv(2, 1, 5, 3, []int{45, 41}, same, same),                                          // several bands
			kerneltest.NewConv(35, 1, 9, 2, []int{8, 8}, same, same),                                           // several images in a tile
			kerneltest.NewConv(2, 1, 70, 67, []int{4, 3}, halving, halving),                                    // several blocks
			kerneltest.NewConv(5, 1, 30, 40, []int{37, 29}, same, halving),                                     // several tiles of a product, in both axes
			kerneltest.NewConv(7, 2, 30, 40, []int{9, 8}, same, same),                                          // and a last one with fewer images
			kerneltest.NewConv(3, 37, 1, 1, []int{7, 7}, same, same),                                           // several groups in a task
			kerneltest.NewConv(1, 1, 12, 13, []int{50, 47}, dilated, dilated),                                  // halos that are larger than a tile
			kerneltest.NewConv(2, 1, 3, 2, []int{3001}, halving),                                               // a row in several tiles
			kerneltest.NewConv(2, 1, 3, 2, []int{1}, graph.Sweep{Taps: 1, Stride: 3, Dilation: 1, Padding: 1}), // only padding is seen
		} {
			checkConv(t, c, target, rng)
		}
		for range 40 {
			checkConv(t, kerneltest.RandomConv(rng, 9), target, rng)
		}
	})
}

func TestConvolutionsTakeLittleScratch(t *testing.T) {
	dilated := func(by int) graph.Sweep { return graph.Sweep{Taps: 3, Stride: 1, Dilation: by, Padding: by} }
	patches := graph.Sweep{Taps: 16, Stride: 16, Dilation: 1}
	for _, target := range cpu.Targets("+sse2,+avx2,+fma,+avx512f,+avx512vl,+avx512bw,+avx512dq") {
		for name, c := range map[string]kerneltest.Conv{
			"large images":  kerneltest.NewConv(4, 1, 64, 64, []int{2048, 2048}, dilated(1), dilated(1)),
			"dilated":       kerneltest.NewConv(1, 1, 32, 32, []int{1080, 1920}, dilated(128), dilated(128)),
			"many channels": kerneltest.NewConv(8, 1, 256, 320, []int{65, 65}, dilated(36), dilated(36)),
			"volumes":       kerneltest.NewConv(1, 1, 64, 64, []int{96, 96, 96}, dilated(8), dilated(8), dilated(8)),
			"audio":         kerneltest.NewConv(4, 1, 64, 64, []int{1 << 18}, dilated(1<<14)),
			"many phases":   kerneltest.NewConv(8, 1, 96, 32, []int{512, 512}, patches, patches),
		} {
			for made := range kernel.ConvDims {
				call := passes.Compile(c.Graph(made), passes.Options{}).Launches[0].Calls[0]
				if scratch := target.Bind(call).Scratch; scratch > 8<<20 {
					t.Errorf("%s, on %s: factor %d takes %d bytes on each thread", name, target.Name, made, scratch)
				}
			}
		}
	}
}
