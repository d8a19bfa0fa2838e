package graph

import (
	"errors"
	"fmt"
	"math"
)

// This file defines the operations that make values from nothing, and those that check them.

// KeyStride is what one position adds to a random key. So the key of a part of a draw is that of the whole,
// plus this for each position before the part.
const KeyStride = 0x9e3779b97f4a7c15

func init() {
	table[Input] = definition{name: "input", takes: anIndex, moves: true, infer: declared}
	table[Scalar] = definition{name: "scalar", takes: anIndex, moves: true, infer: declared, cheap: true}
	table[Const] = definition{name: "const", takes: aValue, moves: true, infer: declared, cheap: true}
	table[Iota] = definition{name: "iota", cheap: true, infer: func(n *Node) (Type, error) {
		return Type{I64, n.Shape}, nil
	}}

	// uniform(key [] i64) is an f32 in [0, 1) at each position, a function of the key and the
	// position's index alone: SplitMix64's output at that index (Steele, Lea and Flood, 2014).
	table[Uniform] = definition{
		name: "uniform", arity: 1, cheap: true,
		infer: func(n *Node) (Type, error) {
			return Type{F32, n.Shape}, need(n.Args[0].Is(Type{DType: I64}), "the key is not one i64")
		},
		expand: func(b *Builder, n *Node) *Node {
			return b.UniformAt(b.Broadcast(n.Args[0], n.Shape), b.Emit(Node{Op: Iota, Type: Type{I64, n.Shape}}))
		},
	}

	// In a check's Text, Culprit stands for the value of its second operand.
	table[Check] = definition{name: "check", arity: 2, takes: aText, effect: true, infer: func(n *Node) (Type, error) {
		return Type{}, need(n.Args[0].Is(Type{DType: Bool}) && n.Args[1].Is(Type{DType: I64}), "takes one bool and one i64")
	}}
	table[Check].batch = func(b batcher, n *Node) *Node {
		ok, culprit := b.arg(0), b.arg(1)
		culprit = b.Apply(Where, ok, b.ConstInt(culprit.Type, math.MinInt64), culprit)
		return b.Like(n, b.Reshape(b.Reduce(ReduceMin, ok, Axis(0))), b.Reshape(b.Reduce(ReduceMax, culprit, Axis(0))))
	}

	// check_index(index) fails unless every element is in [0, Index). Text names the operation.
	table[CheckIndex] = definition{
		name: "check_index", arity: 1, takes: anIndex | aText, effect: true,
		infer: func(n *Node) (Type, error) { return Type{}, need(n.Args[0].DType.IsInt(), "takes integers") },
		expand: func(b *Builder, n *Node) *Node {
			if n.Args[0].Len() == 0 {
				return nil
			}
			index, all := b.Cast(n.Args[0], I64), AllAxes(n.Args[0].Rank())
			low := b.Reshape(b.Reduce(ReduceMin, index, all))
			high := b.Reshape(b.Reduce(ReduceMax, index, all))
			negative := b.Apply(Lt, low, b.Const(low.Type, 0))
			ok := b.Apply(And, b.Not(negative), b.Apply(Lt, high, b.Size(nil, n.Index)))
			text := fmt.Sprintf("%s: index %s is out of range for size %d", n.Text, Culprit, n.Index)
			return b.Emit(Node{Op: Check, Args: []*Node{ok, b.Apply(Where, negative, low, high)}, Attr: Attr{Text: text}})
		},
	}
}

// UniformAt returns, for each key, the number that a uniform has at the position beside it.
func (b *Builder) UniformAt(keys, positions *Node) *Node {
	word := func(v uint64) *Node { return b.ConstInt(keys.Type, int64(v)) }
	fold := func(x *Node, shift uint64) *Node { return b.Apply(Xor, x, b.Apply(Shr, x, word(shift))) }
	x := b.Add(b.Mul(positions, word(KeyStride)), keys)
	x = b.Mul(fold(x, 30), word(0xbf58476d1ce4e5b9))
	x = b.Mul(fold(x, 27), word(0x94d049bb133111eb))
	top := b.Cast(b.Apply(Shr, x, word(40)), I32)
	return b.Scale(b.Cast(top, F32), 0x1p-24)
}

// declared is the shape rule of an operation that is given its type.
func declared(n *Node) (Type, error) { return n.Type, need(Valid(n.DType), "no dtype") }

// need returns the error otherwise, unless ok.
func need(ok bool, otherwise string) error {
	if ok {
		return nil
	}
	return errors.New(otherwise)
}
