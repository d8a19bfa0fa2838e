package doctor

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"time"
)

// Only a process of its own touches the GPU. Nothing but its process's end stops a kernel that hangs, and
// after a fault the driver refuses all else that the process asks.
//
// Such a worker is this program again. It writes the GPU's Finding, and then a Verdict for each number of a trial that it reads.
const workerVariable = "GOCOMPILE_DOCTOR_WORKER"

// ServeIfWorker does not return in a process that an [Examiner] has started.
func ServeIfWorker() {
	device := os.Getenv(workerVariable)
	if device == "" {
		return
	}
	asked := make(chan int)
	go func() {
		for in, number := json.NewDecoder(os.Stdin), 0; in.Decode(&number) == nil; {
			asked <- number
		}
		os.Exit(0) // the examiner has gone
	}()
	out := json.NewEncoder(os.Stdout)
	err := out.Encode(findGPU(device))
	for err == nil {
		err = out.Encode(trials[<-asked].examine(device))
	}
	fmt.Fprintln(os.Stderr, err)
	os.Exit(1)
}

// An Examiner checks the kernels of one GPU.
type Examiner struct {
	Device string
	Limit  time.Duration // for finding the GPU, and for each kind of kernel

	worker   *exec.Cmd // nil if none is running
	requests *json.Encoder
	replies  *json.Decoder
	stderr   bytes.Buffer
}

// Open looks for the GPU. [Examiner.Close] must follow.
func (e *Examiner) Open() (gpu Finding) {
	err := e.start()
	if err == nil {
		err = e.receive(&gpu)
	}
	if err != nil {
		return finding("GPU", "", err)
	}
	return gpu
}

// Examine runs each kind of kernel whose name holds some text on the GPU and on the CPU, and reports each
// verdict as it comes.
func (e *Examiner) Examine(text string, report func(Verdict)) error {
	for number, t := range trials {
		if !strings.Contains(t.name, text) {
			continue
		}
		if e.worker == nil {
			if gpu := e.Open(); !gpu.Found {
				return fmt.Errorf("after that failure, the GPU cannot be used: %s", gpu.Detail)
			}
		}
		var v Verdict
		if err := errors.Join(e.requests.Encode(number), e.receive(&v)); err != nil {
			v = Verdict{Name: t.name, Fault: err.Error()}
		}
		if report(v); v.Fault != "" {
			e.Close()
		}
	}
	return nil
}

func (e *Examiner) start() error {
	program, err := os.Executable()
	if err != nil {
		return err
	}
	worker := exec.Command(program)
	e.stderr.Reset()
	worker.Env, worker.Stderr = append(os.Environ(), workerVariable+"="+e.Device), &e.stderr
	in, inErr := worker.StdinPipe()
	out, outErr := worker.StdoutPipe()
	if err := errors.Join(inErr, outErr, worker.Start()); err != nil {
		return err
	}
	e.worker, e.requests, e.replies = worker, json.NewEncoder(in), json.NewDecoder(out)
	return nil
}

// receive decodes the worker's next reply into a *Finding or a *Verdict, or else ends the worker.
func (e *Examiner) receive(reply any) error {
	process := e.worker.Process
	timer := time.AfterFunc(e.Limit, func() { _ = process.Kill() }) // it may have ended by itself
	err := e.replies.Decode(reply)
	inTime := timer.Stop()
	if err == nil && inTime {
		return nil
	}
	worker := e.worker
	switch e.Close(); {
	case !inTime:
		return fmt.Errorf("it has not ended after %v, so it may hang; --timeout allows more", e.Limit)
	case errors.Is(err, io.EOF):
		said, _, _ := strings.Cut(strings.TrimSpace(e.stderr.String()), "\n")
		return fmt.Errorf("its process has crashed (%v): %s", worker.ProcessState, said)
	}
	return err
}

// Close ends the worker.
func (e *Examiner) Close() {
	if e.worker != nil {
		_, _ = e.worker.Process.Kill(), e.worker.Wait() // it holds nothing, and how it ends is of no interest
		e.worker = nil
	}
}
