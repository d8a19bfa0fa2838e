// Package nccl binds the few calls of NVIDIA's NCCL that carry collectives between GPUs. The library is loaded
// at run time, so a program needs neither it nor its header. Signatures and numbers are those of nccl.h in
// NCCL 2.32, against which the stand-in in runtime/cuda/standin is compiled. It is the compiler's own.
package nccl

import (
	"cmp"
	"fmt"
	"os"
	"sync"
	"unsafe"

	"github.com/ebitengine/purego"
)

const install = "install it from NVIDIA's repository with `apt install libnccl2`, or with `micromamba install -c conda-forge nccl` " +
	"and that environment's lib folder in LD_LIBRARY_PATH"

// oldest is the first version that is accepted, as NCCL numbers it.
const oldest = 21800

// Library is a loaded NCCL.
type Library struct {
	Name, Version string

	uniqueID, initRank, abort, asyncError, groupStart, groupEnd   uintptr
	allGather, reduceScatter, allReduce, broadcast, send, receive uintptr

	errorString func(result int32) string
	lastError   func(comm uintptr) string
}

// Load returns libnccl.so.2, or the library that GOCOMPILE_NCCL names.
var Load = sync.OnceValues(func() (*Library, error) { return open(cmp.Or(os.Getenv("GOCOMPILE_NCCL"), "libnccl.so.2")) })

func open(name string) (*Library, error) {
	handle, err := purego.Dlopen(name, purego.RTLD_NOW|purego.RTLD_LOCAL)
	if err != nil {
		return nil, fmt.Errorf("cannot load NCCL, which several ranks on GPUs need (%w): %s", err, install)
	}
	l := &Library{Name: name}
	var getVersion, errorString, lastError uintptr
	for symbol, address := range map[string]*uintptr{
		"ncclGetVersion": &getVersion, "ncclGetErrorString": &errorString, "ncclGetLastError": &lastError,
		"ncclGetUniqueId": &l.uniqueID, "ncclCommInitRank": &l.initRank, "ncclCommAbort": &l.abort,
		"ncclCommGetAsyncError": &l.asyncError, "ncclGroupStart": &l.groupStart, "ncclGroupEnd": &l.groupEnd,
		"ncclAllGather": &l.allGather, "ncclReduceScatter": &l.reduceScatter, "ncclAllReduce": &l.allReduce, "ncclBroadcast": &l.broadcast,
		"ncclSend": &l.send, "ncclRecv": &l.receive,
	} {
		if *address, err = purego.Dlsym(handle, symbol); err != nil {
			return nil, fmt.Errorf("%s is not NCCL %s or later (%w): %s", name, versionText(oldest), err, install)
		}
	}
	purego.RegisterFunc(&l.errorString, errorString)
	purego.RegisterFunc(&l.lastError, lastError)
	var version int32
	if err := l.call(getVersion, uintptr(unsafe.Pointer(&version))); err != nil {
		return nil, err
	}
	if l.Version = versionText(version); version < oldest {
		return nil, fmt.Errorf("%s is NCCL %s, but must be %s or later: %s", name, l.Version, versionText(oldest), install)
	}
	return l, nil
}

func versionText(code int32) string {
	return fmt.Sprintf("%d.%d.%d", code/10000, code/100%100, code%100)
}

// ID lets the ranks of one communicator find each other.
type ID [128]byte

// NewID is called by one rank, which gives the result to the others.
func (l *Library) NewID() (*ID, error) {
	id := new(ID)
	return id, l.call(l.uniqueID, uintptr(unsafe.Pointer(id)))
}

// call keeps what its arguments point to alive, and off the stack, which may move.
//
//go:uintptrescapes
func (l *Library) call(function uintptr, args ...uintptr) error {
	result, _, _ := purego.SyscallN(function, args...)
	return l.errorOf(int32(result))
}

func (l *Library) errorOf(result int32) error {
	if result == 0 {
		return nil
	}
	if said := l.lastError(0); said != "" {
		return fmt.Errorf("NCCL: %s: %s", l.errorString(result), said)
	}
	return fmt.Errorf("NCCL: %s", l.errorString(result))
}
