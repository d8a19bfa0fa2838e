package threads

import (
	"cmp"
	"runtime"
	"sync/atomic"
)

// Cores is how many cores are this process's, or 0 if it has them all.
var Cores atomic.Int64

func cores() int { return cmp.Or(int(Cores.Load()), runtime.GOMAXPROCS(0)) }

var shared atomic.Pointer[Pool]

// SetShared gives the process's pool some workers. Zero or less means one for each core.
func SetShared(n int) {
	if n <= 0 {
		n = cores()
	}
	if old := shared.Swap(New(n)); old != nil {
		old.Close()
	}
}

// Shared returns the process's pool.
func Shared() *Pool {
	if shared.Load() == nil {
		if fresh := New(cores()); !shared.CompareAndSwap(nil, fresh) {
			fresh.Close()
		}
	}
	return shared.Load()
}
