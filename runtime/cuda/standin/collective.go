//go:build cuda && nccl

package main

// #include "nccl_standin.h"
import "C"

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"syscall"
	"unsafe"

	"github.com/gocompile/gocompile/runtime/gpu/driver"
	"github.com/gocompile/gocompile/runtime/sim"
)

// group is the collectives that one thread has called since ncclGroupStart. The stand-in takes none outside
// a group, and in each only one communicator and one stream.
type group struct {
	communicator *communicator
	stream       C.CUstream
	collectives  []collective
}

type collective struct {
	signature
	send, receive driver.Address
	gives, gets   int // bytes
}

// signature is what must be the same on all ranks.
type signature struct {
	Name      string
	Count     int
	Type      C.ncclDataType_t
	Reduction C.ncclRedOp_t
	Root      int // or the peer
}

// elementKind is a type's size, and how to reduce it.
type elementKind struct {
	bytes  int
	reduce func(op C.ncclRedOp_t, total, term []byte)
}

var elementKinds = map[C.ncclDataType_t]elementKind{
	C.ncclUint8: {1, reduceAs[uint8]}, C.ncclInt32: {4, reduceAs[int32]}, C.ncclInt64: {8, reduceAs[int64]},
	C.ncclFloat32: {4, reduceAs[float32]}, C.ncclFloat64: {8, reduceAs[float64]},
}

// reduceAs does no better than NCCL promises: it rounds each sum, and its maximum loses a NaN.
func reduceAs[T uint8 | int32 | int64 | float32 | float64](op C.ncclRedOp_t, total, term []byte) {
	typed := func(b []byte) []T { return unsafe.Slice((*T)(unsafe.Pointer(&b[0])), len(b)/int(unsafe.Sizeof(T(0)))) }
	totals := typed(total)
	for i, x := range typed(slices.Clone(term)) { // the clone is aligned
		if op == C.ncclSum {
			totals[i] += x
		} else if x > totals[i] || totals[i] != totals[i] {
			totals[i] = x
		}
	}
}

//export ncclGroupStart
func ncclGroupStart() C.ncclResult_t {
	return answer("ncclGroupStart", func() {
		locked(func() {
			insist(library.groups[syscall.Gettid()] == nil, C.ncclInvalidUsage, "the stand-in has no nested groups")
			library.groups[syscall.Gettid()] = &group{}
		})
	})
}

func openGroup() (g *group) {
	locked(func() { g = library.groups[syscall.Gettid()] })
	insist(g != nil, C.ncclInvalidUsage, "this thread has not called ncclGroupStart")
	return g
}

//export ncclAllGather
func ncclAllGather(send C.const_pointer, receive unsafe.Pointer, count C.size_t, t C.ncclDataType_t, comm C.ncclComm_t, s C.cudaStream_t) C.ncclResult_t {
	return addCollective(signature{Name: "ncclAllGather", Count: int(count), Type: t}, uintptr(send), uintptr(receive), comm, s)
}

//export ncclReduceScatter
func ncclReduceScatter(send C.const_pointer, receive unsafe.Pointer, count C.size_t, t C.ncclDataType_t, op C.ncclRedOp_t,
	comm C.ncclComm_t, s C.cudaStream_t,
) C.ncclResult_t {
	return addCollective(signature{Name: "ncclReduceScatter", Count: int(count), Type: t, Reduction: op}, uintptr(send), uintptr(receive), comm, s)
}

//export ncclAllReduce
func ncclAllReduce(send C.const_pointer, receive unsafe.Pointer, count C.size_t, t C.ncclDataType_t, op C.ncclRedOp_t,
	comm C.ncclComm_t, s C.cudaStream_t,
) C.ncclResult_t {
	return addCollective(signature{Name: "ncclAllReduce", Count: int(count), Type: t, Reduction: op}, uintptr(send), uintptr(receive), comm, s)
}

//export ncclBroadcast
func ncclBroadcast(send C.const_pointer, receive unsafe.Pointer, count C.size_t, t C.ncclDataType_t, root C.int,
	comm C.ncclComm_t, s C.cudaStream_t,
) C.ncclResult_t {
	return addCollective(signature{Name: "ncclBroadcast", Count: int(count), Type: t, Root: int(root)}, uintptr(send), uintptr(receive), comm, s)
}

// The stand-in takes sends and receives only if all ranks list them alike, as for an all-to-all.
//
//export ncclSend
func ncclSend(send C.const_pointer, count C.size_t, t C.ncclDataType_t, peer C.int, comm C.ncclComm_t, s C.cudaStream_t) C.ncclResult_t {
	return addCollective(signature{Name: "ncclSend", Count: int(count), Type: t, Root: int(peer)}, uintptr(send), uintptr(send), comm, s)
}

//export ncclRecv
func ncclRecv(receive unsafe.Pointer, count C.size_t, t C.ncclDataType_t, peer C.int, comm C.ncclComm_t, s C.cudaStream_t) C.ncclResult_t {
	return addCollective(signature{Name: "ncclRecv", Count: int(count), Type: t, Root: int(peer)}, uintptr(receive), uintptr(receive), comm, s)
}

func addCollective(sig signature, send, receive uintptr, handle C.ncclComm_t, s C.cudaStream_t) C.ncclResult_t {
	return answer(sig.Name, func() {
		c, g, size := communicatorOf(handle), openGroup(), elementKinds[sig.Type].bytes
		insist(size > 0, C.ncclInvalidArgument, "the stand-in does not have type %d", sig.Type)
		insist(sig.Reduction == C.ncclSum || sig.Reduction == C.ncclMax, C.ncclInvalidArgument, "the stand-in does not have reduction %d", sig.Reduction)
		insist(sig.Root >= 0 && sig.Root < c.size, C.ncclInvalidArgument, "there is no rank %d", sig.Root)
		insist(sig.Count > 0, C.ncclInvalidArgument, "the stand-in takes no empty collective")
		insist(g.communicator == nil || g.communicator == c && g.stream == s, C.ncclInvalidUsage, "the group has another communicator or stream")
		next := collective{sig, driver.Address(send), driver.Address(receive), sig.Count * size, sig.Count * size}
		switch sig.Name {
		case "ncclAllGather":
			next.gets *= c.size
		case "ncclReduceScatter":
			next.gives *= c.size
		case "ncclSend":
			next.gets = 0
		case "ncclRecv":
			next.gives = 0
		}
		err := errors.Join(c.simulator().CheckRange(next.send, next.gives), c.simulator().CheckRange(next.receive, next.gets))
		insist(err == nil, C.ncclInvalidArgument, "a buffer is not one that the communicator's GPU can reach: %v", err)
		insist((send|receive)%uintptr(size) == 0, C.ncclInvalidArgument, "a buffer is not aligned to its type")
		for _, other := range g.collectives {
			insist(!next.writes(other.send, other.gives) && !next.writes(other.receive, other.gets) && !other.writes(next.send, next.gives),
				C.ncclInvalidUsage, "one collective of the group writes another's buffer")
		}
		insist(!next.writes(next.send, next.gives), C.ncclInvalidUsage, "the stand-in has no collective in place")
		g.communicator, g.stream, g.collectives = c, s, append(g.collectives, next)
	})
}

func (c collective) writes(at driver.Address, bytes int) bool {
	return min(bytes, c.gets) > 0 && at < c.receive+driver.Address(c.gets) && c.receive < at+driver.Address(bytes)
}

func (c *communicator) simulator() *sim.Device { return c.context.device.(*sim.Device) }

// ncclGroupEnd numbers the launch. Since the number is in the intent, ranks that replay graphs which were
// not captured together are found out, as are those of which only some capture.
//
//export ncclGroupEnd
func ncclGroupEnd() C.ncclResult_t {
	return answer("ncclGroupEnd", func() {
		g := openGroup()
		locked(func() { delete(library.groups, syscall.Gettid()) })
		c := g.communicator
		if c == nil {
			return
		}
		driven(onStream("ncclGroupEnd", g.stream, func(current *context, s *stream) {
			require(current == c.context, C.CUDA_ERROR_INVALID_CONTEXT, "the stream is not on the communicator's GPU")
			c.launches++
			captured := s.capture != nil
			intent := fmt.Sprintf("launch %d (captured: %t)", c.launches, captured)
			for _, each := range g.collectives {
				intent += fmt.Sprintf(" %+v", each.signature)
			}
			s.enqueue(func() error {
				return s.Stream.(*sim.Stream).Call(func() error { return c.run(intent, captured, g.collectives) })
			})
		}))
	})
}

// run is a group's kernel. Its error is a fault of the device's.
func (c *communicator) run(intent string, captured bool, collectives []collective) error {
	if captured {
		if c.replayed++; c.replayed == settings()["cut"] && c.rank == c.size-1 {
			c.hang(C.ncclSystemError, errors.New("the link has been cut"))
		} else if c.replayed == settings()["stall"] && c.rank == c.size-1 {
			<-c.aborted
		}
	}
	own := message{Intent: intent}
	for i, each := range collectives {
		own.Parts = append(own.Parts, make([]byte, each.gives))
		if err := c.simulator().Peek(own.Parts[i], each.send); err != nil {
			return err
		}
	}
	all, err := c.meet(own)
	result := C.ncclResult_t(C.ncclRemoteError)
	if other := slices.IndexFunc(all, func(m message) bool { return m.Intent != intent }); other >= 0 {
		result, err = C.ncclInvalidUsage, fmt.Errorf("rank %d has come to %s, and rank %d to %s", c.rank, intent, other, all[other].Intent)
		fmt.Fprintln(os.Stderr, "stand-in libnccl:", err)
	}
	if err != nil {
		c.hang(result, err)
	}
	for i, each := range collectives {
		received := make([]byte, each.gets) // an aborted collective leaves numbers that look right
		switch {
		case err != nil || each.gets == 0:
		case each.Name == "ncclRecv":
			send := matchingSend(collectives, i, c.rank)
			if send < 0 {
				return fmt.Errorf("rank %d sends nothing for receive %d of rank %d", each.Root, i, c.rank)
			}
			received = all[each.Root].Parts[send]
		default:
			received = each.result(c.rank, func(rank int) []byte { return all[rank].Parts[i] }, c.size)
		}
		if err := c.simulator().Write(each.receive, received); err != nil {
			return err
		}
	}
	return nil
}

// matchingSend returns the position of what a rank's peer sends for one of its receives, or -1. Between two ranks, they pair up in order.
func matchingSend(collectives []collective, receive, rank int) int {
	wanted, earlier := collectives[receive].signature, 0
	for _, each := range collectives[:receive] {
		if each.Name == wanted.Name && each.Root == wanted.Root {
			earlier++
		}
	}
	for i, each := range collectives {
		if each.Name == "ncclSend" && each.Root == rank {
			if earlier--; earlier == -1 && each.Count == wanted.Count && each.Type == wanted.Type {
				return i
			}
		}
	}
	return -1
}

// result returns what a rank receives, given what each has sent.
func (c collective) result(rank int, sent func(rank int) []byte, ranks int) (result []byte) {
	if c.Name == "ncclBroadcast" {
		return sent(c.Root)
	}
	for from := range ranks {
		term := sent(from)
		if c.Name == "ncclReduceScatter" {
			term = term[rank*c.gets:][:c.gets]
		}
		if from == 0 || c.Name == "ncclAllGather" {
			result = append(result, term...)
		} else {
			elementKinds[c.Type].reduce(c.Reduction, result, term)
		}
	}
	return result
}
