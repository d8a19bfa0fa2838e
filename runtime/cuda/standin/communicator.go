//go:build cuda && nccl

package main

// #include "nccl_standin.h"
import "C"

import (
	"fmt"
	"os"
	"sync"
	"time"
	"unsafe"
)

// library is all that NCCL knows. It has a lock of its own, since a communicator must answer, and abort,
// while another thread waits for the device.
var library struct {
	sync.Mutex
	communicators map[C.ncclComm_t]*communicator
	groups        map[int]*group // by thread
	lastError     *C.char
}

type communicator struct {
	*clique
	context  *context
	launches int // that have been made, or captured
	replayed int // collectives that graphs have run
	failure  C.ncclResult_t
	aborted  chan struct{}
}

// complaint is the panic with which a call of NCCL's returns an error.
type complaint struct {
	result C.ncclResult_t
	why    string
}

func insist(holds bool, result C.ncclResult_t, format string, args ...any) {
	if !holds {
		panic(complaint{result, fmt.Sprintf(format, args...)})
	}
}

// answer performs a call of NCCL's.
func answer(name string, body func()) (result C.ncclResult_t) {
	defer func() {
		switch fault := recover().(type) {
		case nil:
		case complaint:
			fmt.Fprintf(os.Stderr, "stand-in libnccl: %s: %s\n", name, fault.why)
			locked(func() { result, library.lastError = fault.result, C.CString(fault.why) })
		default:
			panic(fault)
		}
	}()
	body()
	return C.ncclSuccess
}

func locked(body func()) {
	library.Lock()
	defer library.Unlock()
	if library.groups == nil {
		library.communicators, library.groups, library.lastError = map[C.ncclComm_t]*communicator{}, map[int]*group{}, C.CString("")
	}
	body()
}

func communicatorOf(handle C.ncclComm_t) (c *communicator) {
	locked(func() { c = library.communicators[handle] })
	insist(c != nil, C.ncclInvalidArgument, "%p is not a live communicator", handle)
	return c
}

// driven insists that a call of the driver's has succeeded.
func driven(code C.CUresult) {
	insist(code == C.CUDA_SUCCESS, C.ncclUnhandledCudaError, "the driver has returned error %d", code)
}

//export ncclGetVersion
func ncclGetVersion(version *C.int) C.ncclResult_t {
	*version = C.NCCL_VERSION_CODE
	return C.ncclSuccess
}

//export ncclGetErrorString
func ncclGetErrorString(result C.ncclResult_t) *C.const_char {
	if result == C.ncclInvalidArgument {
		return C.CString("invalid argument")
	}
	return C.CString(fmt.Sprint("error ", result, " of the stand-in"))
}

//export ncclGetLastError
func ncclGetLastError(C.ncclComm_t) (text *C.const_char) {
	locked(func() { text = library.lastError })
	return text
}

//export ncclGetUniqueId
func ncclGetUniqueId(id *C.ncclUniqueId) C.ncclResult_t {
	return answer("ncclGetUniqueId", func() {
		insist(id != nil, C.ncclInvalidArgument, "the pointer for the id is null")
		address, err := openHub()
		insist(err == nil, C.ncclSystemError, "%v", err)
		writeString(unsafe.Pointer(id), C.NCCL_UNIQUE_ID_BYTES, address)
	})
}

//export ncclCommInitRank
func ncclCommInitRank(handle *C.ncclComm_t, size C.int, id C.ncclUniqueId, rank C.int) C.ncclResult_t {
	return answer("ncclCommInitRank", func() {
		insist(handle != nil && rank >= 0 && rank < size, C.ncclInvalidArgument, "there is no rank %d among %d", rank, size)
		c := &communicator{aborted: make(chan struct{})}
		driven(inContext("ncclCommInitRank", func(current *context) {
			current.unsafeInCapture("making a communicator")
			c.context = current
		}))
		var err error
		c.clique, err = joinClique(C.GoString(&id.internal[0]), int(rank), int(size), c.ordinal())
		insist(err == nil, C.ncclInvalidUsage, "%v", err)
		// As a number: what the caller had there is no pointer for this library's collector to look at.
		made := C.malloc(1)
		*(*uintptr)(unsafe.Pointer(handle)) = uintptr(made)
		locked(func() { library.communicators[C.ncclComm_t(made)] = c })
		go c.progress()
	})
}

func (c *communicator) ordinal() int {
	machine.Lock()
	defer machine.Unlock()
	for ordinal, other := range machine.contexts {
		if other == c.context {
			return int(ordinal)
		}
	}
	return -1
}

// progress does the streams' work now and then, as a GPU would unasked, since other ranks wait for it.
// It is seldom, so that most work is still done as late as the streams' order allows.
func (c *communicator) progress() {
	for range time.Tick(200 * time.Millisecond) {
		machine.Lock()
		streams := c.context.streams
		machine.Unlock()
		for _, s := range streams {
			// The simulator keeps any failure for the program's next call.
			end, _ := c.context.device.NewEvent()
			machine.Lock()
			_ = s.Record(end)
			machine.Unlock()
			_ = end.Synchronize()
		}
	}
}

// hang is a collective that has failed: like NCCL's kernel, it ends only when the communicator is aborted.
func (c *communicator) hang(result C.ncclResult_t, why error) {
	locked(func() {
		if c.failure == C.ncclSuccess {
			c.failure, library.lastError = result, C.CString(why.Error())
		}
	})
	<-c.aborted
}

//export ncclCommGetAsyncError
func ncclCommGetAsyncError(handle C.ncclComm_t, failure *C.ncclResult_t) C.ncclResult_t {
	return answer("ncclCommGetAsyncError", func() {
		c := communicatorOf(handle)
		locked(func() { *failure = c.failure })
	})
}

//export ncclCommAbort
func ncclCommAbort(handle C.ncclComm_t) C.ncclResult_t {
	return answer("ncclCommAbort", func() {
		c := communicatorOf(handle)
		locked(func() { delete(library.communicators, handle) })
		close(c.aborted)
		c.leave()
	})
}
