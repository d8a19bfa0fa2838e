package interp

import (
	"math"
	"slices"

	"github.com/gocompile/gocompile/graph"
)

// reduce folds from the identity. Floats state those of the integers too, since conversion saturates.
func reduce(n *graph.Node, args []value) value {
	x, op, identity := args[0], graph.Add, 0.0
	switch {
	case n.Op == graph.ReduceMin:
		op, identity = graph.Min, math.Inf(1)
	case n.Op == graph.ReduceMax && n.DType == graph.Bool:
		op = graph.Max
	case n.Op == graph.ReduceMax:
		op, identity = graph.Max, math.Inf(-1)
	}
	// into has, at each position of x, the element of the result that it belongs to.
	into := graph.RowMajor(n.Shape).Expand(x.layout.Shape)
	if n.DType.IsFloat() {
		return fromFloats(n.Type, fold(x.floats(), into, n.Len(), binaryNumber[float64](op), identity))
	}
	start := graph.FloatBits(n.DType, identity).Int(n.DType)
	return fromInts(n.Type, fold(x.ints(), into, n.Len(), binaryNumber[int64](op), start))
}

func fold[T number](x []T, into graph.Layout, count int, combine func(x, y T) T, identity T) []T {
	results := slices.Repeat([]T{identity}, count)
	for i, at := range walk(into) {
		results[at] = combine(results[at], x[i])
	}
	return results
}

func cumSum(n *graph.Node, args []value) value {
	if n.DType.IsFloat() {
		return fromFloats(n.Type, runningSums(args[0].floats(), n.Shape[1]))
	}
	return fromInts(n.Type, runningSums(args[0].ints(), n.Shape[1]))
}

// runningSums replaces each run of width numbers by its running sums.
func runningSums[T number](numbers []T, width int) []T {
	var sum T
	for i, x := range numbers {
		if i%width == 0 {
			sum = 0
		}
		sum += x
		numbers[i] = sum
	}
	return numbers
}

// mapLanes applies change to each lane of x: a set of elements whose indices differ only along n.Axes.
func mapLanes(n *graph.Node, x value, change func(lane []float64)) value {
	starts, within := graph.RowMajor(n.Shape), graph.RowMajor(n.Shape)
	for d := range n.Shape {
		if n.Axes.Has(d) {
			starts = starts.Narrow(d, 0, 1)
		} else {
			within = within.Narrow(d, 0, 1)
		}
	}
	numbers, lane := x.floats(), make([]float64, within.Len())
	for _, start := range walk(starts) {
		for i, at := range walk(within) {
			lane[i] = numbers[start+at]
		}
		change(lane)
		for i, at := range walk(within) {
			numbers[start+at] = lane[i]
		}
	}
	return fromFloats(n.Type, numbers)
}

// logSumExp returns log Σ exp(x) as peak + rest. Their sum would lose rest beside a large peak.
func logSumExp(lane []float64) (peak, rest float64) {
	peak = math.Inf(-1)
	for _, x := range lane {
		peak = max(peak, x)
	}
	total := 0.0
	for _, x := range lane {
		total += math.Exp(x - peak)
	}
	return peak, math.Log(total)
}

func softmax(n *graph.Node, args []value) value {
	return mapLanes(n, args[0], func(lane []float64) {
		peak, rest := logSumExp(lane)
		for i, x := range lane {
			lane[i] = math.Exp(x - peak - rest)
		}
	})
}

func logSoftmax(n *graph.Node, args []value) value {
	return mapLanes(n, args[0], func(lane []float64) {
		peak, rest := logSumExp(lane)
		for i, x := range lane {
			lane[i] = x - peak - rest
		}
	})
}

func rmsNorm(n *graph.Node, args []value) value {
	eps := args[1].floats()[0]
	return mapLanes(n, args[0], func(lane []float64) {
		root := math.Sqrt(dot(lane, lane)/float64(len(lane)) + eps)
		for i := range lane {
			lane[i] /= root
		}
	})
}

// crossEntropy leaves a target out of range to a Check, which may come later. It picks no logit.
func crossEntropy(n *graph.Node, args []value) value {
	logits, classes := args[0].floats(), n.Args[0].Shape[1]
	losses := make([]float64, n.Len())
	for i, target := range args[1].ints() {
		if target == int64(n.Index) {
			continue
		}
		lane := row(logits, i, classes)
		peak, rest := logSumExp(lane)
		losses[i] = rest
		if target >= 0 && target < int64(classes) {
			losses[i] += peak - lane[target]
		}
	}
	return fromFloats(n.Type, losses)
}
