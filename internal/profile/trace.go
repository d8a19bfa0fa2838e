package profile

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"os"
	"sync"
	"time"

	"github.com/gocompile/gocompile/runtime"
)

// Trace is a [runtime.Profiler] that streams a file in Chrome's trace-event format. Samples wait in
// memory until their step ends, so that writing does not come between kernels.
type Trace struct {
	// Limit is the size of file past which kernels are left out, and only steps and compiling go in.
	Limit int

	mu      sync.Mutex
	file    *os.File
	seeks   bool // unlike a pipe
	began   time.Time
	samples []runtime.Sample
	text    bytes.Buffer // not yet written
	written int
	dropped int
	err     error // the first
}

// DefaultLimit keeps a trace small enough for a browser to load.
const DefaultLimit = 256 << 20

// maxWaiting bounds the memory of a step with very many launches.
const maxWaiting = 1 << 14

// A track is a row of the timeline, which the format calls a thread.
type track int

const (
	stepTrack track = iota + 1
	compileTrack
	kernelTrack
)

const (
	header = `{"displayTimeUnit":"ns","traceEvents":[
{"ph":"M","pid":1,"name":"process_name","args":{"name":"gocompile"}},
{"ph":"M","pid":1,"tid":1,"name":"thread_name","args":{"name":"steps"}},
{"ph":"M","pid":1,"tid":2,"name":"thread_name","args":{"name":"compiling"}},
{"ph":"M","pid":1,"tid":3,"name":"thread_name","args":{"name":"kernels"}}`
	footer = "\n]}\n"
)

// span is a complete event. Its times are in microseconds.
type span struct {
	Phase    string  `json:"ph"`
	Process  int     `json:"pid"`
	Track    track   `json:"tid"`
	Category string  `json:"cat"`
	Name     string  `json:"name"`
	Start    float64 `json:"ts"`
	Duration float64 `json:"dur"`
	Args     any     `json:"args,omitempty"`
}

type kernelArgs struct {
	Kind    string   `json:"kind"`
	Sizes   string   `json:"sizes"`
	FLOPs   int      `json:"flops"`
	Bytes   int      `json:"bytes"`
	Sources []string `json:"sources"`
}

// CreateTrace starts a trace at path. Its clock starts now.
func CreateTrace(path string) (*Trace, error) {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o666)
	if err != nil {
		return nil, err
	}
	_, err = file.Seek(0, io.SeekCurrent)
	t := &Trace{Limit: DefaultLimit, file: file, seeks: err == nil, began: time.Now()}
	t.text.WriteString(header)
	if t.flush(); t.err != nil {
		return nil, errors.Join(t.err, file.Close())
	}
	return t, nil
}

// Launched adds a kernel.
func (t *Trace) Launched(s runtime.Sample) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.samples = append(t.samples, s); len(t.samples) == maxWaiting {
		t.flush()
	}
}

// Compiled adds a span of compiling.
func (t *Trace) Compiled(start time.Time, took time.Duration) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.add(span{Track: compileTrack, Category: "compile", Name: "compile"}, start, took)
}

// Step adds a step with the given JSON args, and writes out all that has happened. It returns the
// first error of any write so far.
func (t *Trace) Step(name string, start time.Time, took time.Duration, args any) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.add(span{Track: stepTrack, Category: "step", Name: name, Args: args}, start, took)
	t.flush()
	return t.err
}

// Dropped returns how many kernels were left out because of Limit.
func (t *Trace) Dropped() int {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.dropped
}

// Close writes what is left, and returns the first error of any write.
func (t *Trace) Close() error {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.flush(); t.err == nil {
		_, t.err = t.file.WriteString(footer)
	}
	return errors.Join(t.err, t.file.Close())
}

func (t *Trace) add(s span, start time.Time, took time.Duration) {
	s.Phase, s.Process = "X", 1
	s.Start, s.Duration = float64(start.Sub(t.began))/1e3, float64(took)/1e3
	line, err := json.Marshal(s)
	if t.err == nil {
		t.err = err
	}
	t.text.WriteString(",\n")
	t.text.Write(line)
}

// flush leaves a whole document in the file, so that a run which is killed still has its trace. The
// next flush writes over the footer.
func (t *Trace) flush() {
	for _, s := range t.samples {
		if t.written+t.text.Len() >= t.Limit {
			t.dropped++
			continue
		}
		args := kernelArgs{s.Kind, sizes(s), s.FLOPs, s.Bytes, sources(s)}
		t.add(span{Track: kernelTrack, Category: "kernel", Name: s.Name, Args: args}, s.Start, s.Took)
	}
	t.samples, t.written = t.samples[:0], t.written+t.text.Len()
	if t.seeks {
		t.text.WriteString(footer)
	}
	if t.err == nil {
		_, t.err = t.file.Write(t.text.Bytes())
	}
	if t.err == nil && t.seeks {
		_, t.err = t.file.Seek(-int64(len(footer)), io.SeekCurrent)
	}
	t.text.Reset()
}
