package main

import (
	"fmt"
	"os"
	"os/signal"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/gocompile/gocompile/runtime/ranks"
)

// exitSignal plus a signal's number is the status of a run that it stopped, as in a shell.
const exitSignal = 128

// Programs such as timeout send one signal twice, to the process and to its group.
const echoTime = 50 * time.Millisecond

// An interrupter turns a first Ctrl-C, SIGTERM, SIGHUP or SIGUSR1 into a request to stop. A second ends the
// process. SIGUSR1 is for ranks: mpirun passes it on, where it follows the others with a kill.
type interrupter struct {
	first   atomic.Int32 // its number, or 0
	signals chan os.Signal
}

func (i *interrupter) listen(notify func(string)) {
	i.signals = make(chan os.Signal, 2)
	signal.Notify(i.signals, os.Interrupt, syscall.SIGTERM, syscall.SIGUSR1)
	if !signal.Ignored(syscall.SIGHUP) { // as it is under nohup
		signal.Notify(i.signals, syscall.SIGHUP)
	}
	// Ctrl-C also ends the reader of a pipe, and a write to it must not then end the save.
	signal.Ignore(syscall.SIGPIPE)
	go func() {
		var since time.Time
		for s := range i.signals {
			number := s.(syscall.Signal)
			switch {
			case i.first.CompareAndSwap(0, int32(number)):
				since = time.Now()
				go notify(stopNotice(number))
			case number != syscall.SIGHUP && number != syscall.SIGUSR1 && time.Since(since) > echoTime:
				fmt.Fprintln(os.Stderr)
				os.Exit(exitSignal + int(number))
			}
		}
	}()
}

func stopNotice(first syscall.Signal) string {
	if ranks.Current().Size > 1 && first != syscall.SIGUSR1 {
		return "saving after this step, unless the launcher kills the ranks first; send it SIGUSR1 instead, and it waits"
	}
	return "saving after this step; interrupt again to quit at once"
}

func (i *interrupter) close() {
	if i.signals != nil {
		signal.Stop(i.signals)
		close(i.signals)
	}
}

// An interruptError ends a run that a signal stopped.
type interruptError struct {
	error
	signal int
}
