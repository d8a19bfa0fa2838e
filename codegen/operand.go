package codegen

import "github.com/gocompile/gocompile/graph/kernel"

// Operand is a kernel's operand, at some point of its walk.
type Operand struct {
	// Start is a pointer to the element reached so far. For an operand with no memory it is the
	// offset reached, an i64.
	Start   Value
	Steps   []kernel.Step
	Strides []Value // in elements; constants unless the step is kernel.Any
}

// Span is a vector of consecutive points along one dimension.
type Span struct {
	Dim   int
	Lanes int
	Mask  Value // the lanes that exist, the first among them if it is stored to; the zero Value if all do
}

// Point is the span of a single point.
var Point = Span{Lanes: 1}

// Move returns the operand after count steps along dim.
func (o Operand) Move(dim int, count Value) Operand {
	if distance := count.Mul(o.Strides[dim]); o.Start.Pointer {
		o.Start = o.Start.At(distance)
	} else {
		o.Start = o.Start.Add(distance)
	}
	return o
}

// step returns how the operand moves from lane to lane.
func (o Operand) step(s Span) kernel.Step {
	if s.Lanes == 1 {
		return kernel.Zero
	}
	return o.Steps[s.Dim]
}

// distances returns how far each lane is from the first.
func (o Operand) distances(s Span) Value {
	return o.Start.f.LaneNumbers(I64, s.Lanes).Mul(o.Strides[s.Dim])
}

// Offsets returns the offsets of an operand with no memory over s: a scalar if they are all alike.
func (o Operand) Offsets(s Span) Value {
	if o.step(s) == kernel.Zero {
		return o.Start
	}
	return o.Start.Add(o.distances(s))
}

// Load returns the operand's elements over s: a scalar if they are all the same one.
func (o Operand) Load(s Span) Value {
	switch o.step(s) {
	case kernel.Zero:
		return o.Start.Load()
	case kernel.Unit:
		return o.Start.LoadVector(s.Lanes, s.Mask)
	case kernel.Double:
		wide := o.Start.LoadVector(2*s.Lanes, o.evenLanes(s))
		return wide.Shuffle(wide, s.Lanes, func(i int) int { return 2 * i })
	}
	return o.Start.Gather(o.distances(s), s.Mask)
}

// LoadFurther is Load of the elements some way further on, which may differ from lane to lane.
func (o Operand) LoadFurther(s Span, further Value) Value {
	if further.Lanes == 1 {
		o.Start = o.Start.At(further)
		return o.Load(s)
	}
	return o.Start.Gather(further.Add(o.distances(s)), s.Mask)
}

// Store writes x to the operand's elements over s.
func (o Operand) Store(s Span, x Value) {
	switch o.step(s) {
	case kernel.Zero:
		o.Start.Store(x.Lane(0))
	case kernel.Unit:
		o.Start.StoreMasked(x.Splat(s.Lanes), s.Mask)
	case kernel.Double:
		x = x.Splat(s.Lanes)
		o.Start.StoreMasked(x.Shuffle(x, 2*s.Lanes, func(i int) int { return i / 2 }), o.evenLanes(s))
	default:
		o.Start.Scatter(o.distances(s), x, s.Mask)
	}
}

// evenLanes returns the mask, twice as wide as s, of the elements that a stride of 2 visits.
func (o Operand) evenLanes(s Span) Value {
	mask := o.Start.f.explicit(s.Mask, s.Lanes)
	return mask.Shuffle(mask.Const(0), 2*s.Lanes, func(i int) int { return i/2 + i%2*s.Lanes })
}
