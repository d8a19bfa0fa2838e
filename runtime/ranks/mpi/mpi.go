// Package mpi binds the few calls of Open MPI that move bytes between ranks. The library is loaded at run
// time, and only by a process that a launcher started. It is the compiler's own.
package mpi

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"os"
	"runtime"
	"strconv"
	"time"
	"unsafe"

	"github.com/ebitengine/purego"
)

// Install is the command that installs the library and mpirun.
const Install = "apt install openmpi-bin"

// Launched returns the number of ranks that mpirun or srun started this process among, or else 0.
// The script of a Slurm job is not one of its tasks, and has no step.
func Launched() int {
	ranks, _ := strconv.Atoi(cmp.Or(os.Getenv("OMPI_COMM_WORLD_SIZE"), os.Getenv("SLURM_STEP_NUM_TASKS"), os.Getenv("PMI_SIZE")))
	return ranks
}

// Find returns the name of the library, which GOCOMPILE_MPI may give, and its handle.
func Find() (name string, handle uintptr, err error) {
	names := []string{"libmpi.so.40", "/usr/lib64/openmpi/lib/libmpi.so.40"}
	if runtime.GOOS == "darwin" {
		names = []string{"/opt/homebrew/lib/libmpi.40.dylib", "/usr/local/lib/libmpi.40.dylib"}
	}
	if given := os.Getenv("GOCOMPILE_MPI"); given != "" {
		names = []string{given}
	}
	var first error
	for _, name := range names {
		if handle, err = purego.Dlopen(name, purego.RTLD_NOW|purego.RTLD_GLOBAL); err == nil {
			return name, handle, nil
		}
		first = cmp.Or(first, err)
	}
	return "", 0, fmt.Errorf("cannot load Open MPI (%w): %s, or name libmpi in GOCOMPILE_MPI", first, Install)
}

// World is all the ranks of the job. Only the thread that called [Init] may use it.
type World struct {
	Rank, Size int

	// Open MPI's handles are the addresses of its variables.
	comm, byteType uintptr

	allGather, startAllGather, allToAll, broadcast, test, finalize, errorString uintptr
}

// Init joins the job. A process can do that once.
func Init() (*World, error) {
	name, library, err := Find()
	if err != nil {
		return nil, err
	}
	w := &World{}
	var initThread, rank, size, setHandler, errorsReturn uintptr
	for symbol, address := range map[string]*uintptr{
		"ompi_mpi_comm_world": &w.comm, "ompi_mpi_byte": &w.byteType, "ompi_mpi_errors_return": &errorsReturn,
		"MPI_Init_thread": &initThread, "MPI_Finalize": &w.finalize, "MPI_Comm_rank": &rank, "MPI_Comm_size": &size,
		"MPI_Comm_set_errhandler": &setHandler, "MPI_Error_string": &w.errorString, "MPI_Test": &w.test,
		"MPI_Allgather": &w.allGather, "MPI_Iallgather": &w.startAllGather, "MPI_Alltoall": &w.allToAll, "MPI_Bcast": &w.broadcast,
	} {
		if *address, err = purego.Dlsym(library, symbol); err != nil {
			return nil, fmt.Errorf("%s is not Open MPI: %w", name, err)
		}
	}
	const funneled = 1
	var granted, own, all int32
	if err := w.call(initThread, 0, 0, funneled, uintptr(unsafe.Pointer(&granted))); err != nil {
		return nil, err
	}
	err = errors.Join(
		w.call(setHandler, w.comm, errorsReturn),
		w.call(rank, w.comm, uintptr(unsafe.Pointer(&own))),
		w.call(size, w.comm, uintptr(unsafe.Pointer(&all))))
	w.Rank, w.Size = int(own), int(all)
	return w, err
}

// Finalize leaves the job, once every rank does.
func (w *World) Finalize() error { return w.call(w.finalize) }

// AllGather fills all with each rank's own bytes, in the order of the ranks.
func (w *World) AllGather(own, all []byte) error {
	n := uintptr(len(own))
	return w.call(w.allGather, uintptr(first(own)), n, w.byteType, uintptr(first(all)), n, w.byteType, w.comm)
}

// Meet is [World.AllGather] for ranks that may arrive far apart. MPI's own wait would spin, and take a
// core from the kernels that the others are waiting for.
func (w *World) Meet(own, all []byte) error {
	const spin, longestNap = 50 * time.Microsecond, 2 * time.Millisecond
	var pinned runtime.Pinner
	defer pinned.Unpin()
	pinned.Pin(first(own))
	pinned.Pin(first(all))
	var request uintptr
	var done int32
	n := uintptr(len(own))
	err := w.call(w.startAllGather, uintptr(first(own)), n, w.byteType, uintptr(first(all)), n, w.byteType, w.comm, uintptr(unsafe.Pointer(&request)))
	for began := time.Now(); err == nil && done == 0; {
		if waited := time.Since(began); waited > spin {
			time.Sleep(min(waited/8, longestNap))
		}
		err = w.call(w.test, uintptr(unsafe.Pointer(&request)), uintptr(unsafe.Pointer(&done)), 0)
	}
	return err
}

// AllToAll cuts send into a piece for each rank, and fills receive with each rank's piece for this one.
func (w *World) AllToAll(send, receive []byte) error {
	n := uintptr(len(send) / w.Size)
	return w.call(w.allToAll, uintptr(first(send)), n, w.byteType, uintptr(first(receive)), n, w.byteType, w.comm)
}

// Broadcast fills data with the root's.
func (w *World) Broadcast(data []byte, root int) error {
	return w.call(w.broadcast, uintptr(first(data)), uintptr(len(data)), w.byteType, uintptr(root), w.comm)
}

func first(data []byte) unsafe.Pointer { return unsafe.Pointer(unsafe.SliceData(data)) }

// call keeps what its arguments point to alive, and off the stack, which may move.
//
//go:uintptrescapes
func (w *World) call(function uintptr, args ...uintptr) error {
	status, _, _ := purego.SyscallN(function, args...)
	if int32(status) == 0 {
		return nil
	}
	const maxErrorString = 256
	text := make([]byte, maxErrorString+1)
	var length int32
	purego.SyscallN(w.errorString, status, uintptr(first(text)), uintptr(unsafe.Pointer(&length)))
	return fmt.Errorf("MPI: %s", bytes.TrimRight(text, "\x00"))
}
