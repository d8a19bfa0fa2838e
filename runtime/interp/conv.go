package interp

import "github.com/gocompile/gocompile/graph"

func convolution(n *graph.Node, args []value) value {
	if n.DType.IsFloat() {
		return fromFloats(n.Type, convolve(n, args[0].floats(), args[1].floats()))
	}
	return fromInts(n.Type, convolve(n, args[0].ints(), args[1].ints()))
}

// convolve visits every term y·w·x, and adds the product of the two factors that are given to the third.
func convolve[T number](n *graph.Node, first, second []T) []T {
	factors, made := n.ConvFactors()
	ys, xs, ws := factors[graph.ConvY].Shape, factors[graph.ConvX].Shape, factors[graph.ConvW].Shape
	groups, outputs, channels, taps := ws[0], ws[1], ws[2], ws[3]
	steps, size, seen := graph.Len(ys[3:]), graph.Len(xs[3:]), seenByTaps(n.Sweeps(), ys[3:], xs[3:])
	out := make([]T, n.Len())
	for y := range graph.Len(ys[:3]) {
		for c := range channels {
			x, filter := y/outputs*channels+c, y%(groups*outputs)*channels+c
			for i, at := range seen {
				y, w := y*steps+i/taps, filter*taps+i%taps
				switch {
				case made == graph.ConvY:
					out[y] += padded(row(first, x, size), at) * second[w]
				case made == graph.ConvW:
					out[w] += first[y] * padded(row(second, x, size), at)
				case at != padding:
					out[x*size+at] += first[y] * second[w]
				}
			}
		}
	}
	return out
}

const padding = -1

func padded[T number](plane []T, at int) T {
	if at == padding {
		return 0
	}
	return plane[at]
}

// seenByTaps returns, as [steps, taps], the position in a plane that each tap sees at each step.
func seenByTaps(sweeps []graph.Sweep, steps, sizes []int) []int {
	taps := 1
	for _, s := range sweeps {
		taps *= s.Taps
	}
	seen := make([]int, graph.Len(steps)*taps)
	for i := range seen {
		step, tap, pitch := i/taps, i%taps, 1
		for d := len(sweeps) - 1; d >= 0; d-- {
			at := sweeps[d].At(step%steps[d], tap%sweeps[d].Taps)
			if at < 0 || at >= sizes[d] {
				seen[i] = padding
				break
			}
			seen[i], step, tap, pitch = seen[i]+at*pitch, step/steps[d], tap/sweeps[d].Taps, pitch*sizes[d]
		}
	}
	return seen
}
