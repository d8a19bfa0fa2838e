package kernel

import (
	"encoding/binary"
	"fmt"
	"hash/fnv"
	"strings"

	"github.com/gocompile/gocompile/graph"
)

// Key returns bytes that are equal for two kernels exactly when the same code serves both.
func (k *Kernel) Key() string {
	key := make([]byte, 0, 256)
	put := func(numbers ...int) {
		for _, n := range numbers {
			key = binary.AppendUvarint(key, uint64(n))
		}
	}
	put(int(k.Kind), k.Rank, k.Reduced, k.Ragged, k.HeadDim, int(k.Mask), int(k.Score), int(k.Slope))
	for _, factor := range k.Factors {
		put(int(factor))
	}
	if k.ShortRows {
		put(-1)
	}
	if k.Kind == Convolution {
		put(k.Made, int(k.Pace))
	}
	put(len(k.Operands), len(k.Body))
	for _, o := range k.Operands {
		put(int(o.DType))
		for _, step := range o.Steps {
			put(int(step))
		}
	}
	for _, in := range k.Body {
		put(int(in.Op), int(in.DType), in.Operand, int(in.Bits), len(in.Args))
		for _, arg := range in.Args {
			put(int(arg))
		}
	}
	for _, s := range k.Stores {
		put(s.Operand, int(s.Value))
	}
	for i, s := range k.Stores {
		for _, arg := range s.Args {
			put(len(k.Operands)+i, int(arg))
		}
	}
	return string(key)
}

// Name returns the kernel's symbol: its kind and a hash of its key.
func (k *Kernel) Name() string {
	hash := fnv.New64a()
	hash.Write([]byte(k.Key()))
	return fmt.Sprintf("%s_%016x", k.Kind, hash.Sum64())
}

// String lists the kernel. An operand's steps are spelt 0, 1, 2 and * for any.
func (k *Kernel) String() string {
	var s strings.Builder
	fmt.Fprintf(&s, "%s rank=%d", k.Kind, k.Rank)
	switch k.Kind {
	case Loop:
		if fmt.Fprintf(&s, " reduced=%d", k.Reduced); k.ShortRows {
			s.WriteString(" short-rows")
		}
	case GroupedGEMM:
		fmt.Fprintf(&s, " ragged=%d", k.Ragged)
	case Convolution:
		fmt.Fprintf(&s, " made=%c pace=%c", "yxw"[k.Made], "012*"[k.Pace])
	case Attention, AttentionGrad:
		fmt.Fprintf(&s, " head=%d mask=v%d score=v%d slope=v%d", k.HeadDim, k.Mask, k.Score, k.Slope)
		for _, factor := range k.Factors {
			fmt.Fprintf(&s, " factor=v%d", factor)
		}
	}
	for i, o := range k.Operands {
		fmt.Fprintf(&s, "\n  m%d: %s ", i, o.DType)
		for _, step := range o.Steps {
			s.WriteByte("012*"[step])
		}
	}
	for i, in := range k.Body {
		fmt.Fprintf(&s, "\n  v%d = %s %s", i, in.Op, in.DType)
		switch in.Op {
		case graph.Input, graph.Iota:
			fmt.Fprintf(&s, " m%d", in.Operand)
		case graph.Dequantize:
			fmt.Fprintf(&s, " block=%d", 1<<in.Bits)
		case graph.Const:
			s.WriteString(" " + in.Bits.Format(in.DType))
		}
		for _, arg := range in.Args {
			fmt.Fprintf(&s, " v%d", arg)
		}
	}
	for _, store := range k.Stores {
		fmt.Fprintf(&s, "\n  m%d <- v%d", store.Operand, store.Value)
		for _, arg := range store.Args {
			fmt.Fprintf(&s, " at v%d", arg)
		}
	}
	return s.String()
}
