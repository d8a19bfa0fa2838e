//go:build cuda

package nccl

/*
#include <stdint.h>

typedef struct { char bytes[128]; } unique_id;

// The id goes by value, and is too large for purego to pass.
static int init_rank(uintptr_t function, uintptr_t *comm, int ranks, const void *id, int rank) {
	return ((int (*)(uintptr_t *, int, unique_id, int))function)(comm, ranks, *(const unique_id *)id, rank);
}
*/
import "C"

import "unsafe"

// Join returns a communicator on the calling thread's current GPU, once all ranks have asked for theirs.
func (l *Library) Join(id *ID, rank, ranks int) (*Comm, error) {
	var handle C.uintptr_t
	if err := l.errorOf(int32(C.init_rank(C.uintptr_t(l.initRank), &handle, C.int(ranks), unsafe.Pointer(id), C.int(rank)))); err != nil {
		return nil, err
	}
	return &Comm{l, uintptr(handle)}, nil
}
