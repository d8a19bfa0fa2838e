package threads

import (
	"runtime"

	"golang.org/x/sys/unix"
)

func allowedCPUs() (cpus []int) {
	var set unix.CPUSet
	if unix.SchedGetaffinity(unix.Getpid(), &set) != nil {
		return nil
	}
	for cpu := 0; len(cpus) < set.Count(); cpu++ {
		if set.IsSet(cpu) {
			cpus = append(cpus, cpu)
		}
	}
	return cpus
}

// pin keeps the goroutine on n for the rest of its life, and reports whether it could. Its thread ends with it.
func (n Node) pin() bool {
	var set unix.CPUSet
	for _, cpu := range n.CPUs {
		set.Set(cpu)
	}
	runtime.LockOSThread()
	if unix.SchedSetaffinity(0, &set) != nil {
		runtime.UnlockOSThread()
		return false
	}
	return true
}
