package tensorfile

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"fmt"
	"io"
	"slices"

	"github.com/gocompile/gocompile/graph"
	"github.com/gocompile/gocompile/internal/safetensors"
	"github.com/gocompile/gocompile/runtime/ranks"
	"github.com/gocompile/gocompile/tensor"
	"github.com/gocompile/gocompile/trace"
)

// This file moves sharded tensors, which files hold whole. No rank ever has more of one than two shards.

// ShardingOf returns nil unless t is a shard or a replica.
func ShardingOf(t *tensor.Tensor) *trace.Sharding { return (*trace.Tensor)(t).Sharding() }

// ShapeOf returns the shape that t has in a file.
func ShapeOf(t *tensor.Tensor) []int { return slices.Clone((*trace.Tensor)(t).WholeShape()) }

// OwnRows returns this rank's part of a stored tensor of the shape s.Shape, or with a nil s all of it.
func OwnRows(stored safetensors.Tensor, s *trace.Sharding) safetensors.Tensor {
	if s == nil || s.Replicated {
		return stored
	}
	stored.Shape = s.Stacked()
	return stored.Rows(s.Rows(ranks.Current().Rank))
}

// ReadShard is [ReadTied] for this rank's rows alone.
func ReadShard(copies ...safetensors.Tensor) (*tensor.Tensor, error) {
	s, own := trace.NewSharding(copies[0].Shape), make([]safetensors.Tensor, len(copies))
	for i, stored := range copies {
		own[i] = OwnRows(stored, s)
	}
	t, err := ReadTied(own...)
	if err == nil {
		(*trace.Tensor)(t).SetSharding(s)
	}
	return t, err
}

// ReadStack returns the tensor of the given shape whose elements are those of the parts in turn. Each of its rows is
// a whole number of parts, which have one size. If sharded, it reads this rank's rows alone.
func ReadStack(parts []safetensors.Tensor, shape []int, sharded bool) (*tensor.Tensor, error) {
	dtype, err := DType(parts[0])
	if err != nil {
		return nil, err
	}
	if i := slices.IndexFunc(parts, func(p safetensors.Tensor) bool { return p.DType != parts[0].DType }); i >= 0 {
		return nil, fmt.Errorf("%s: tensor %s is %s, but %s, with which it is stacked, is %s", parts[i].Path, parts[i].Name, parts[i].DType, parts[0].Name, parts[0].DType)
	}
	var s *trace.Sharding
	if perRow := len(parts) / shape[0]; sharded {
		s = &trace.Sharding{Shape: shape}
		start, count := s.Rows(ranks.Current().Rank)
		parts, shape = parts[start*perRow:(start+count)*perRow], s.Own()
	}
	t := trace.FromHost(dtype, trace.CheckShape("Load", dtype, shape), func(data []byte) {
		for i := 0; i < len(parts) && err == nil; i++ {
			size := len(data) / len(parts)
			err = parts[i].ReadInto(data[i*size : (i+1)*size])
		}
	})
	if err != nil {
		t.Free()
		return nil, err
	}
	t.SetSharding(s)
	return (*tensor.Tensor)(t), nil
}

// FromRow is [Computed] for an entry that comes from one row of t. Only a rank that holds the row
// calls compute, with its index there.
func FromRow(name string, dtype tensor.DType, shape []int, t *tensor.Tensor, row int, compute func(row int) *tensor.Tensor) safetensors.Entry {
	s, world := ShardingOf(t), ranks.Current()
	if s == nil || s.Replicated {
		return Computed(name, dtype, shape, func() *tensor.Tensor { return compute(row) })
	}
	return safetensors.NewEntry(name, graph.StoredName(dtype), shape, func(w io.Writer) error {
		holder := 0
		start, count := s.Rows(holder)
		for ; row >= start+count; start, count = s.Rows(holder) {
			holder++
		}
		data := make([]byte, graph.Len(shape)*dtype.Size())
		if world.Rank == holder {
			if _, err := Computed(name, dtype, shape, func() *tensor.Tensor { return compute(row - start) }).WriteTo(bytes.NewBuffer(data[:0])); err != nil {
				return err
			}
		}
		if err := ranks.Broadcast(name, data, holder); err != nil {
			return err
		}
		_, err := w.Write(data)
		return err
	})
}

// ShardedLike returns t, which is from now on divided among the ranks, and offloaded, if like is.
func ShardedLike(like, t *tensor.Tensor) *tensor.Tensor {
	(*trace.Tensor)(t).SetSharding(ShardingOf(like))
	return t
}

// writeShards writes each rank's rows in turn, given this rank's. All ranks must call it. A write that
// fails does not stop it, since the others would be left waiting.
func writeShards(w io.Writer, name string, s *trace.Sharding, own []byte, dtype tensor.DType) (failed error) {
	world, rowBytes := ranks.Current(), graph.Len(s.Stacked()[1:])*dtype.Size()
	var other []byte
	for rank := range s.Shards() {
		shard := own
		if _, rows := s.Rows(rank); rank != world.Rank {
			other = slices.Grow(other[:0], rows*rowBytes)[:rows*rowBytes]
			shard = other
		}
		if err := ranks.Broadcast(name, shard, rank); err != nil {
			return err
		}
		if failed == nil {
			_, failed = w.Write(shard)
		}
	}
	return failed
}

// Save calls write with the entries. If any of the weights is sharded, all ranks must call it with the
// same entries: rank 0 alone then writes, and the others send it their rows of each entry as it asks for
// them. Its error is theirs too.
func Save(weights []*tensor.Tensor, entries []safetensors.Entry, write func([]safetensors.Entry) error) error {
	world := ranks.Current()
	if world.Size == 1 || !slices.ContainsFunc(weights, func(t *tensor.Tensor) bool { return ShardingOf(t) != nil }) {
		return write(entries)
	}
	// ask tells all ranks rank 0's i, which is past the entries when it has done.
	ask := func(i int) (int, error) {
		word := binary.LittleEndian.AppendUint64(nil, uint64(i))
		err := ranks.Broadcast("the next tensor to save", word, 0)
		return int(binary.LittleEndian.Uint64(word)), err
	}
	if world.Rank > 0 {
		for {
			i, err := ask(0)
			if err == nil && i >= len(entries) {
				return ranks.OnFirst(nil)
			}
			if err == nil && !entries[i].IsCopy() {
				_, err = entries[i].WriteTo(io.Discard)
			}
			if err != nil {
				return err
			}
		}
	}
	asking := make([]safetensors.Entry, len(entries))
	for i, entry := range entries {
		asking[i] = entry.After(func() error {
			_, err := ask(i)
			return err
		})
	}
	failed := write(asking)
	_, err := ask(len(entries))
	return ranks.OnFirst(func() error { return cmp.Or(failed, err) })
}
