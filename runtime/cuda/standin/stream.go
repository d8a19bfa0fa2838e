//go:build cuda

package main

// #include "standin.h"
import "C"

import (
	"unsafe"

	"github.com/gocompile/gocompile/runtime/gpu/driver"
)

type stream struct {
	driver.Stream
	context *context
	capture *capture // that it is part of, or nil
}

type event struct {
	driver.Event
	timed, recorded bool
	capture         *capture // in which it was last recorded, or nil
}

// onStream performs a call about a stream. A stand-in for another library can add work of its own so.
func onStream(name string, handle C.CUstream, body func(*context, *stream)) C.CUresult {
	return inContext(name, func(c *context) { body(c, lookUp[stream](c, unsafe.Pointer(handle))) })
}

// enqueue adds work to the simulator's stream, now or at the end of the capture.
func (s *stream) enqueue(add func() error) {
	if s.capture == nil {
		s.context.worked(add())
		return
	}
	require(!s.capture.invalidated, C.CUDA_ERROR_STREAM_CAPTURE_INVALIDATED, "an earlier error has spoiled the capture")
	s.capture.work = append(s.capture.work, add)
}

//export cuStreamCreate
func cuStreamCreate(handle *C.CUstream, flags C.uint) C.CUresult {
	return inContext("cuStreamCreate", func(c *context) {
		valid(flags == C.CU_STREAM_NON_BLOCKING, "the stand-in has no default stream to wait for, so flags must be CU_STREAM_NON_BLOCKING")
		simulated, err := c.device.NewStream()
		c.worked(err)
		s := &stream{Stream: simulated, context: c}
		c.streams = append(c.streams, s)
		give(handle, C.CUstream(c.newHandle(s)))
	})
}

//export cuStreamSynchronize
func cuStreamSynchronize(handle C.CUstream) C.CUresult {
	return onStream("cuStreamSynchronize", handle, func(c *context, s *stream) {
		s.capture.forbid("waiting for a stream that is being captured")
		c.worked(s.Synchronize())
	})
}

//export cuStreamWaitEvent
func cuStreamWaitEvent(handle C.CUstream, awaited C.CUevent, flags C.uint) C.CUresult {
	return onStream("cuStreamWaitEvent", handle, func(c *context, s *stream) {
		valid(flags == C.CU_EVENT_WAIT_DEFAULT, "the stand-in does not have flags %#x", flags)
		e := lookUp[event](c, unsafe.Pointer(awaited))
		if e.recorded {
			s.follow(e.capture)
			s.enqueue(func() error { return s.Wait(e.Event) })
		}
	})
}

//export cuEventCreate
func cuEventCreate(handle *C.CUevent, flags C.uint) C.CUresult {
	return inContext("cuEventCreate", func(c *context) {
		valid(flags&^(C.CU_EVENT_BLOCKING_SYNC|C.CU_EVENT_DISABLE_TIMING) == 0, "the stand-in does not have flags %#x", flags)
		simulated, err := c.device.NewEvent()
		c.worked(err)
		give(handle, C.CUevent(c.newHandle(&event{Event: simulated, timed: flags&C.CU_EVENT_DISABLE_TIMING == 0})))
	})
}

//export cuEventDestroy_v2
func cuEventDestroy_v2(handle C.CUevent) C.CUresult {
	return inContext("cuEventDestroy", func(c *context) {
		c.worked(lookUp[event](c, unsafe.Pointer(handle)).Destroy())
		delete(machine.handles, unsafe.Pointer(handle))
	})
}

//export cuEventRecord
func cuEventRecord(recorded C.CUevent, handle C.CUstream) C.CUresult {
	return onStream("cuEventRecord", handle, func(c *context, s *stream) {
		e := lookUp[event](c, unsafe.Pointer(recorded))
		s.enqueue(func() error { return s.Record(e.Event) })
		e.recorded, e.capture = true, s.capture
	})
}

// observable returns an event that the host may ask after.
func (c *context) observable(handle C.CUevent) *event {
	e := lookUp[event](c, unsafe.Pointer(handle))
	if e.capture != nil {
		e.capture.invalidated = true
		require(false, C.CUDA_ERROR_CAPTURED_EVENT, "the event was last recorded in a capture")
	}
	return e
}

func (c *context) requireDone(e *event) {
	if e.recorded {
		done, err := e.Done()
		c.worked(err)
		require(done, C.CUDA_ERROR_NOT_READY, "")
	}
}

//export cuEventQuery
func cuEventQuery(handle C.CUevent) C.CUresult {
	return inContext("cuEventQuery", func(c *context) {
		c.unsafeInCapture("asking after an event")
		c.requireDone(c.observable(handle))
	})
}

//export cuEventSynchronize
func cuEventSynchronize(handle C.CUevent) C.CUresult {
	return inContext("cuEventSynchronize", func(c *context) {
		c.unsafeInCapture("waiting for an event")
		if e := c.observable(handle); e.recorded {
			c.worked(e.Synchronize())
		}
	})
}

//export cuEventElapsedTime
func cuEventElapsedTime(milliseconds *C.float, first, second C.CUevent) C.CUresult {
	return inContext("cuEventElapsedTime", func(c *context) {
		start, end := c.observable(first), c.observable(second)
		for _, e := range []*event{start, end} {
			require(e.recorded && e.timed, C.CUDA_ERROR_INVALID_HANDLE, "an event has not been recorded, or has timing disabled")
			c.requireDone(e)
		}
		seconds, err := end.SecondsSince(start.Event)
		c.worked(err)
		give(milliseconds, C.float(1000*seconds))
	})
}
