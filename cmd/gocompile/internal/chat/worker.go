package chat

import (
	"bytes"
	"cmp"
	"encoding/gob"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"runtime/debug"
	"runtime/metrics"
	"slices"
	"syscall"
	"time"

	"github.com/gocompile/gocompile/cmd/gocompile/internal/tokenizer"
	"github.com/gocompile/gocompile/runtime/units"
)

// The worker reads a setup and then requests from stdin, and writes a reply to each. It ends with stdin.
type (
	setup struct {
		Template Template
		Special  []string          // the spellings that a conversation's text must not become
		Roles    map[string]string // bos_token and the like
	}
	request struct {
		Conversation Conversation
		Prompt       bool
	}
	reply struct {
		Text  string   // with guards. For a setup, the chat's lead.
		Ends  []string // for a setup
		Said  []tokenizer.Span
		Error string
	}
)

// The bounds on one conversation. All but the stack's grow with its size.
const (
	maxTime, timePerMiB      = 5 * time.Second, time.Second
	maxHeap, heapPerByte     = 256 << 20, 64
	maxOutput, outputPerByte = 1 << 20, 64
	maxStack                 = 32 << 20
)

// workerName is the first argument of a process that is to be a worker.
const workerName = "gocompile-chat-template"

func init() {
	if os.Args[0] == workerName {
		serve(gob.NewDecoder(os.Stdin), gob.NewEncoder(os.Stdout))
		os.Exit(0)
	}
}

type worker struct {
	process  *exec.Cmd
	stdin    io.Closer
	stderr   bytes.Buffer
	requests *gob.Encoder
	replies  *gob.Decoder
}

func startWorker(s setup) (w *worker, probed reply, err error) {
	program, err := os.Executable()
	if _, statErr := os.Stat(runningProgram); statErr == nil {
		program, err = runningProgram, nil
	}
	if err != nil {
		return nil, probed, err
	}
	// In a group of its own, it does not get the terminal's Ctrl-C.
	w = &worker{process: &exec.Cmd{Path: program, Args: []string{workerName}, SysProcAttr: &syscall.SysProcAttr{Setpgid: true}}}
	w.process.Stderr = &w.stderr
	stdin, errIn := w.process.StdinPipe()
	stdout, errOut := w.process.StdoutPipe()
	if err := cmp.Or(errIn, errOut, w.process.Start()); err != nil {
		return nil, probed, fmt.Errorf("cannot start a process for the chat template: %w", err)
	}
	w.stdin, w.requests, w.replies = stdin, gob.NewEncoder(stdin), gob.NewDecoder(stdout)
	if probed, err = w.await(w.requests.Encode(s)); err != nil {
		w.stop()
	}
	return w, probed, err
}

// runningProgram names this program on Linux, even once its file has been replaced.
const runningProgram = "/proc/self/exe"

func (w *worker) ask(r request) (reply, error) { return w.await(w.requests.Encode(r)) }

func (w *worker) await(unsent error) (r reply, err error) {
	if unsent != nil || w.replies.Decode(&r) != nil {
		w.stop()
		switch crash := w.stderr.Bytes(); {
		case bytes.Contains(crash, []byte("stack overflow")):
			r.Error = "recurses too deeply"
		case bytes.Contains(crash, []byte("memory")):
			r.Error = "takes too much memory"
		default:
			r.Error = cmp.Or(fmt.Sprintf("%.200s", crash), "was killed")
		}
	}
	if r.Error != "" {
		return r, errors.New("the chat template " + r.Error)
	}
	return r, nil
}

func (w *worker) stop() {
	_ = w.stdin.Close()
	_ = w.process.Wait() // await says why one failed
}

func serve(requests *gob.Decoder, replies *gob.Encoder) {
	debug.SetMaxStack(maxStack)
	var s setup
	var l *layout
	if requests.Decode(&s) != nil {
		return
	}
	first := bounded(0, func() (r reply, err error) {
		if l, err = newLayout(s); err == nil {
			r.Text, r.Ends = l.plain.lead, slices.Concat(l.plain.ends, cmp.Or(l.withTools, l.plain).ends)
		}
		return r, err
	})
	for next := first; replies.Encode(next) == nil; {
		var r request
		if requests.Decode(&r) != nil {
			return
		}
		next = bounded(r.Conversation.size(), func() (reply, error) { return l.answer(r) })
	}
}

// size is about that of the conversation as JSON.
func (c Conversation) size() (bytes int) {
	for _, value := range c.Variables {
		bytes += len(value)
	}
	for _, m := range c.Messages {
		bytes += 32 + len(m.Content)
		for _, value := range m.Fields {
			bytes += len(value)
		}
	}
	return bytes
}

// bounded runs work on an input of some size. Past a bound on time or memory, it ends the process.
func bounded(size int, work func() (reply, error)) (r reply) {
	done := make(chan struct{})
	defer close(done)
	const tick = 10 * time.Millisecond
	watch := time.AfterFunc(tick, func() {
		limit, heap := maxTime+timePerMiB*time.Duration(size>>20), []metrics.Sample{{Name: "/memory/classes/heap/objects:bytes"}}
		for spent := tick; ; spent += tick { // counted, so that a suspended process loses no time
			if metrics.Read(heap); heap[0].Value.Uint64() > uint64(maxHeap+heapPerByte*size) {
				die("takes too much memory")
			} else if spent > limit {
				die("runs for more than " + limit.String())
			}
			select {
			case <-done:
				return
			case <-time.After(tick):
			}
		}
	})
	defer watch.Stop()
	defer func() {
		if cause := recover(); cause != nil {
			r = reply{Error: fmt.Sprintf("fails: %.300v", cause)}
		}
	}()
	r, err := work()
	if limit := maxOutput + outputPerByte*size; err == nil && len(r.Text) > limit {
		err = fmt.Errorf("writes more than %s", units.Bytes(limit))
	}
	if err != nil {
		return reply{Error: fmt.Sprintf("%.500s", err)}
	}
	return r
}

func die(why string) {
	fmt.Fprint(os.Stderr, why)
	os.Exit(1)
}
