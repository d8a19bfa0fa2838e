// Package mpi binds the few calls of Open MPI that move bytes between ranks. The library is loaded at run
// time, and only by a process that a launcher started. It is the compiler's own.
package mpi

import (
	"bytes"
	"cmp"
	"fmt"
	"os"
	"runtime"
	"strconv"
	"syscall"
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

// library holds addresses. Open MPI's handles are those of its variables.
type library struct {
	world, byteType, errorsReturn uintptr

	initThread, finalize, errorString, setHandler, split, rank, size, allGather, allToAll, broadcast, test uintptr
}

// Init joins the job, and returns all its ranks. A process can do that once, and only the thread that
// did may use the result.
func Init() (*Comm, error) {
	defer keepSignalHandlers()()
	name, handle, err := Find()
	if err != nil {
		return nil, err
	}
	l := &library{}
	for symbol, address := range map[string]*uintptr{
		"ompi_mpi_comm_world": &l.world, "ompi_mpi_byte": &l.byteType, "ompi_mpi_errors_return": &l.errorsReturn,
		"MPI_Init_thread": &l.initThread, "MPI_Finalize": &l.finalize, "MPI_Comm_rank": &l.rank, "MPI_Comm_size": &l.size,
		"MPI_Comm_set_errhandler": &l.setHandler, "MPI_Comm_split": &l.split, "MPI_Error_string": &l.errorString,
		"MPI_Iallgather": &l.allGather, "MPI_Ialltoall": &l.allToAll, "MPI_Ibcast": &l.broadcast, "MPI_Test": &l.test,
	} {
		if *address, err = purego.Dlsym(handle, symbol); err != nil {
			return nil, fmt.Errorf("%s is not Open MPI: %w", name, err)
		}
	}
	const funneled = 1
	var granted int32
	if err := l.call(l.initThread, 0, 0, funneled, uintptr(unsafe.Pointer(&granted))); err != nil {
		return nil, err
	}
	return l.newComm(l.world)
}

// keepSignalHandlers notes the process's handlers, which restore puts back. Open MPI and UCX install their own, for
// SIGHUP and for faults. A hang-up would then save nothing, and a nil pointer be a crash and no panic.
func keepSignalHandlers() (restore func()) {
	sigaction, err := purego.Dlsym(purego.RTLD_DEFAULT, "sigaction")
	if err != nil {
		return func() {}
	}
	type action [32]uint64 // larger than any system's struct sigaction
	kept := map[syscall.Signal]*action{}
	for _, s := range []syscall.Signal{
		syscall.SIGHUP, syscall.SIGINT, syscall.SIGTERM, syscall.SIGUSR1, syscall.SIGILL, syscall.SIGABRT, syscall.SIGBUS, syscall.SIGFPE, syscall.SIGSEGV,
	} {
		kept[s] = new(action)
		purego.SyscallN(sigaction, uintptr(s), 0, uintptr(unsafe.Pointer(kept[s])))
	}
	return func() {
		for s, old := range kept {
			purego.SyscallN(sigaction, uintptr(s), uintptr(unsafe.Pointer(old)), 0)
		}
	}
}

// call keeps what its arguments point to alive, and off the stack, which may move.
//
//go:uintptrescapes
func (l *library) call(function uintptr, args ...uintptr) error {
	status, _, _ := purego.SyscallN(function, args...)
	if int32(status) == 0 {
		return nil
	}
	const maxErrorString = 256
	text := make([]byte, maxErrorString+1)
	var length int32
	purego.SyscallN(l.errorString, status, uintptr(first(text)), uintptr(unsafe.Pointer(&length)))
	return fmt.Errorf("MPI: %s", bytes.TrimRight(text, "\x00"))
}

func first(data []byte) unsafe.Pointer { return unsafe.Pointer(unsafe.SliceData(data)) }
