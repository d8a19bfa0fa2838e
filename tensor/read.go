package tensor

import (
	byteorder "encoding/binary"
	"fmt"
	"io"
	"log/slog"
	"strings"

	"github.com/gocompile/gocompile/graph"
	"github.com/gocompile/gocompile/trace"
)

// This file holds the operations that bring a tensor's value to the host. In a compiled function,
// each is a break if the call has yet to compute that value.

func reading(op, hint string) trace.Cause {
	return trace.Cause{Op: op, Reason: op + " needs the tensor's value on the host", Hint: hint}
}

const readLater = "read it after the step, through gocompile.Observe or as a result of the compiled function"

var (
	forSlice  = reading("ToSlice", readLater)
	forItem   = reading("Item", readLater+"; or keep the arithmetic in tensors, with Where in place of a branch")
	forInts   = reading("Ints", "to split by these sizes, pass the tensor itself to SplitBy; otherwise "+readLater)
	forString = reading("String", "log it inside gocompile.Observe, which delivers it after the step, or log only its Shape")
)

// ToSlice returns a copy of t's elements in row-major order, converted as [Tensor.To] would.
func ToSlice[T Element](t *Tensor) []T { return toSlice[T](t.in("ToSlice"), forSlice) }

// Item returns the value of a tensor with one element.
func (t *Tensor) Item() float64 {
	if t.in("Item"); t.Len() != 1 {
		trace.Failf("Item: the tensor has the shape %v, not one element", t.Shape())
	}
	return toSlice[float64](t.in("Item"), forItem)[0]
}

// Ints returns the elements of an integer tensor, in row-major order.
func (t *Tensor) Ints() []int { return toSlice[int](integers("Ints", t), forInts) }

func toSlice[T Element](x *trace.Tensor, cause trace.Cause) (out []T) {
	x.Host(cause, func(bytes []byte) {
		from, to := x.DType(), dtypeOf[T]()
		out = make([]T, len(bytes)/from.Size())
		wide, isWide := any(out).([]float64)
		if from == to && !isWide {
			copy(out, elements[T](bytes))
			return
		}
		var word [8]byte
		for i := range out {
			switch v := bitsAt(bytes, from, i); {
			case isWide:
				wide[i] = v.Float(from)
				continue
			case from.IsFloat():
				byteorder.LittleEndian.PutUint64(word[:], uint64(graph.FloatBits(to, v.Float(from))))
			default:
				byteorder.LittleEndian.PutUint64(word[:], uint64(graph.IntBits(to, v.Int(from))))
			}
			out[i] = elements[T](word[:])[0]
		}
	})
	return out
}

func bitsAt(bytes []byte, dtype DType, i int) graph.Bits {
	var word [8]byte
	copy(word[:dtype.Size()], bytes[i*dtype.Size():])
	return graph.Bits(byteorder.LittleEndian.Uint64(word[:]))
}

// A tensor with more than printLimit elements is printed with printEdge at each end of a dimension.
const printLimit, printEdge = 256, 3

// String returns the dtype, the shape and the elements, such as "f32[2 2] [[1 2] [3 4]]".
func (t *Tensor) String() string {
	if t == nil {
		return "<nil>"
	}
	x := t.in("String")
	kind := fmt.Sprintf("%s%v", x.DType(), x.Shape())
	if x.IsShapeOnly() || t.Len() == 0 {
		return kind
	}
	return kind + " " + t.text(func(v graph.Bits) string {
		if x.DType() == Bool {
			return fmt.Sprint(v != 0)
		}
		return v.Format(x.DType())
	})
}

// Format lets package fmt print a tensor. The verbs for numbers, such as %.3f, %g and %5d, and %t apply to each
// element, as they would to a slice's, and give the elements alone. %#v gives only the dtype and the shape, and so
// is no break. The others apply to [Tensor.String].
func (t *Tensor) Format(state fmt.State, verb rune) {
	format := fmt.FormatString(state, verb)
	switch {
	case t != nil && verb == 'v' && state.Flag('#'):
		_, _ = fmt.Fprintf(state, "tensor.Tensor(%s%v)", t.DType(), t.Shape())
	case !strings.ContainsRune("eEfFgGdbot", verb):
		_, _ = fmt.Fprintf(state, format, t.String())
	case t == nil || t.IsShapeOnly() || t.Len() == 0:
		_, _ = io.WriteString(state, t.String())
	default:
		_, _ = io.WriteString(state, t.text(elementFormat(t.DType(), format, verb)))
	}
}

func elementFormat(dtype DType, format string, verb rune) func(graph.Bits) string {
	return func(v graph.Bits) string {
		switch {
		case dtype == Bool && verb == 't':
			return fmt.Sprintf(format, v != 0)
		case dtype == F64:
			return fmt.Sprintf(format, v.Float(dtype))
		case dtype.IsFloat():
			return fmt.Sprintf(format, float32(v.Float(dtype)))
		case strings.ContainsRune("eEfFgG", verb):
			return fmt.Sprintf(format, float64(v.Int(dtype)))
		}
		return fmt.Sprintf(format, v.Int(dtype))
	}
}

// LogValue makes every handler of package slog show t as [Tensor.String] does.
func (t *Tensor) LogValue() slog.Value { return slog.StringValue(t.String()) }

// text returns t's elements, of which it has some, in nested brackets.
func (t *Tensor) text(element func(graph.Bits) string) string {
	var s strings.Builder
	var write func(bytes []byte, shape []int)
	write = func(bytes []byte, shape []int) {
		if len(shape) == 0 {
			s.WriteString(element(bitsAt(bytes, t.DType(), 0)))
			return
		}
		s.WriteByte('[')
		size := len(bytes) / shape[0]
		for i := 0; i < shape[0]; i++ {
			if i > 0 {
				s.WriteByte(' ')
			}
			if i == printEdge && shape[0] > 2*printEdge && t.Len() > printLimit {
				s.WriteString("... ")
				i = shape[0] - printEdge
			}
			write(bytes[i*size:][:size], shape[1:])
		}
		s.WriteByte(']')
	}
	t.in("String").Host(forString, func(bytes []byte) { write(bytes, t.Shape()) })
	return s.String()
}
