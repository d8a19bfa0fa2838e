//go:build cuda

package main

// #include "standin.h"
import "C"

import (
	"syscall"
	"unsafe"

	"github.com/gocompile/gocompile/runtime/gpu/driver"
)

// capture is the work that some streams have been given since one of them began to be captured. Once
// that has ended, it is a graph.
type capture struct {
	origin *stream
	mode   C.CUstreamCaptureMode
	thread int
	work   []func() error

	invalidated, ended bool
}

type graphExec struct{ driver.Graph }

// forbid refuses something that cannot be done during a capture, if there is one, and spoils that.
func (c *capture) forbid(what string) {
	if c != nil {
		c.invalidated = true
		require(false, C.CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED, "%s", what)
	}
}

// unsafeInCapture refuses a call whose effect a graph would not repeat, by the mode of each capture.
func (c *context) unsafeInCapture(what string) {
	for _, s := range c.streams {
		if in := s.capture; in != nil && (in.mode == C.CU_STREAM_CAPTURE_MODE_GLOBAL ||
			in.mode == C.CU_STREAM_CAPTURE_MODE_THREAD_LOCAL && in.thread == syscall.Gettid()) {
			in.forbid(what + " during a capture")
		}
	}
}

// follow makes a stream part of the capture, if any, in which an event that it waits for was recorded.
func (s *stream) follow(in *capture) {
	switch in {
	case s.capture:
	case nil:
		s.capture.invalidated = true
		require(false, C.CUDA_ERROR_STREAM_CAPTURE_ISOLATION, "a captured stream waits for an event from outside the capture")
	default:
		valid(!in.ended, "the event is from a capture that has ended")
		require(s.capture == nil, C.CUDA_ERROR_STREAM_CAPTURE_MERGE, "the wait would merge two captures")
		s.capture = in
	}
}

//export cuStreamBeginCapture_v2
func cuStreamBeginCapture_v2(handle C.CUstream, mode C.CUstreamCaptureMode) C.CUresult {
	return onStream("cuStreamBeginCapture", handle, func(_ *context, s *stream) {
		valid(mode <= C.CU_STREAM_CAPTURE_MODE_RELAXED, "there is no mode %d", mode)
		require(s.capture == nil, C.CUDA_ERROR_ILLEGAL_STATE, "the stream is being captured already")
		s.capture = &capture{origin: s, mode: mode, thread: syscall.Gettid()}
	})
}

//export cuStreamEndCapture
func cuStreamEndCapture(handle C.CUstream, graph *C.CUgraph) C.CUresult {
	return onStream("cuStreamEndCapture", handle, func(c *context, s *stream) {
		in := s.capture
		require(in != nil, C.CUDA_ERROR_ILLEGAL_STATE, "the stream is not being captured")
		require(in.origin == s, C.CUDA_ERROR_STREAM_CAPTURE_UNMATCHED, "the capture began on another stream")
		require(in.mode == C.CU_STREAM_CAPTURE_MODE_RELAXED || in.thread == syscall.Gettid(),
			C.CUDA_ERROR_STREAM_CAPTURE_WRONG_THREAD, "the capture began on another thread")
		in.ended = true
		for _, other := range c.streams {
			if other.capture == in {
				other.capture = nil
			}
		}
		require(!in.invalidated, C.CUDA_ERROR_STREAM_CAPTURE_INVALIDATED, "an earlier error has spoiled the capture")
		give(graph, C.CUgraph(c.newHandle(in)))
	})
}

// cuGraphInstantiateWithFlags leaves it to the simulator to refuse a stream that never joined the first again.
//
//export cuGraphInstantiateWithFlags
func cuGraphInstantiateWithFlags(exec *C.CUgraphExec, graph C.CUgraph, flags C.ulonglong) C.CUresult {
	return inContext("cuGraphInstantiateWithFlags", func(c *context) {
		valid(flags == 0, "the stand-in does not have flags %#x", flags)
		in := lookUp[capture](c, unsafe.Pointer(graph))
		captured, err := in.origin.Capture(func() error {
			for _, add := range in.work {
				if err := add(); err != nil {
					return err
				}
			}
			return nil
		})
		check(err, C.CUDA_ERROR_INVALID_VALUE)
		give(exec, C.CUgraphExec(c.newHandle(&graphExec{captured})))
	})
}

//export cuGraphDestroy
func cuGraphDestroy(graph C.CUgraph) C.CUresult {
	return inContext("cuGraphDestroy", func(c *context) {
		lookUp[capture](c, unsafe.Pointer(graph))
		delete(machine.handles, unsafe.Pointer(graph))
	})
}

//export cuGraphLaunch
func cuGraphLaunch(exec C.CUgraphExec, handle C.CUstream) C.CUresult {
	return onStream("cuGraphLaunch", handle, func(c *context, s *stream) {
		s.capture.forbid("launching a graph into a stream that is being captured")
		c.worked(s.Replay(lookUp[graphExec](c, unsafe.Pointer(exec)).Graph))
	})
}

//export cuGraphExecDestroy
func cuGraphExecDestroy(exec C.CUgraphExec) C.CUresult {
	return inContext("cuGraphExecDestroy", func(c *context) {
		c.worked(lookUp[graphExec](c, unsafe.Pointer(exec)).Destroy())
		delete(machine.handles, unsafe.Pointer(exec))
	})
}
