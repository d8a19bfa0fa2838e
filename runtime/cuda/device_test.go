package cuda

import (
	"encoding/binary"
	"errors"
	"os"
	"runtime"
	"strings"
	"sync"
	"testing"

	"github.com/gocompile/gocompile/codegen/ptx/tma"
	"github.com/gocompile/gocompile/runtime/gpu/driver"
)

// These tests hold for NVIDIA's driver by its documentation, and run against the stand-in.

// addPTX adds the last word of a parameter of 24 bytes to a word in memory.
const addPTX = `.version 8.3
.target sm_90a
.address_size 64
.visible .entry add(.param .align 8 .b8 terms[24], .param .u64 sum)
{
	.reg .b64 %rd<4>;
	ld.param.u64 %rd1, [terms+16];
	ld.param.u64 %rd2, [sum];
	ld.global.u64 %rd3, [%rd2];
	add.s64 %rd3, %rd3, %rd1;
	st.global.u64 [%rd2], %rd3;
	ret;
}
`

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func openOrSkip(t *testing.T) driver.Device {
	if err := load(); err != nil && os.Getenv("GOCOMPILE_STANDIN") == "" {
		t.Skip(err)
	}
	return must(Open(0))
}

func adding(f driver.Function, term uint64, sum driver.Address) driver.Launch {
	return driver.Launch{Function: f, Grid: [3]int{1, 1, 1}, Block: [3]int{1, 1, 1}, Params: [][]byte{
		binary.LittleEndian.AppendUint64(make([]byte, 16), term), binary.LittleEndian.AppendUint64(nil, uint64(sum)),
	}}
}

func TestGraphsOfTwoStreamsReplayFromAnyThread(t *testing.T) {
	d := openOrSkip(t)
	add := must(d.Load(addPTX, "add", 0))
	var callers sync.WaitGroup
	for range 4 {
		callers.Go(func() {
			runtime.LockOSThread() // and the thread ends with the goroutine, so each has a new one
			main, side, fork, join := must(d.NewStream()), must(d.NewStream()), must(d.NewEvent()), must(d.NewEvent())
			sum := must(d.Alloc(8))
			pinned, mapped, err := d.AllocHost(8)
			g := must(main.Capture(func() error {
				return errors.Join(main.Launch(adding(add, 1, sum)), main.Record(fork), side.Wait(fork),
					side.Launch(adding(add, 20, sum)), side.Record(join), main.Wait(join))
			}))
			err = errors.Join(err, main.Fill(sum, 0, 8), main.Replay(g), main.Replay(g), g.Destroy(),
				main.Download(pinned, sum), main.Launch(adding(add, 300, mapped)), main.Synchronize())
			if err != nil || binary.LittleEndian.Uint64(pinned) != 342 {
				t.Errorf("the sum is %v: %v", pinned, err)
			}
		})
	}
	callers.Wait()
}

func TestTheDriverRefusesWhatItsRulesForbid(t *testing.T) {
	d := openOrSkip(t)
	s, add, sum := must(d.NewStream()), must(d.Load(addPTX, "add", 64<<10)), must(d.Alloc(8))
	captured := func(enqueue func() error) error {
		_, err := s.Capture(enqueue)
		return err
	}
	greedy := adding(add, 1, sum)
	greedy.SharedBytes = 65 << 10
	bare := make(chan error)
	go func() {
		runtime.LockOSThread()
		var none cuContext
		_ = none.makeCurrent() // were this to fail, so would the case
		_, err := allocate(8)
		bare <- err
	}()
	second := func(_ any, err error) error { return err }

	const invalidContext, invalidPTX, notFound, captureUnsupported, captureInvalidated result = 201, 218, 500, 900, 901
	for name, c := range map[string]struct{ got, want error }{
		"no context":            {<-bare, invalidContext},
		"shared memory":         {s.Launch(greedy), errInvalidValue},
		"a wait in a capture":   {captured(s.Synchronize), captureUnsupported},
		"memory in a capture":   {captured(func() error { return second(d.Alloc(8)) }), captureUnsupported},
		"an invalid capture":    {captured(func() error { _ = s.Synchronize(); return nil }), captureInvalidated},
		"too much memory":       {second(d.Alloc(1 << 50)), driver.ErrOutOfMemory},
		"no such entry":         {second(d.Load(addPTX, "subtract", 0)), notFound},
		"bad PTX":               {second(d.Load(strings.Replace(addPTX, "add.s64", "adz.s64", 1), "add", 0)), invalidPTX},
		"an inner pointer":      {d.Free(sum + 4), errInvalidValue},
		"a misaligned map":      {second(d.Encode(tma.Map{Base: sum + 4, ElementBytes: 4, Dims: []int{4}, Box: []int{4}})), errInvalidValue},
		"the stream afterwards": {errors.Join(s.Fill(sum, 0, 8), s.Synchronize()), nil},
	} {
		if !errors.Is(c.got, c.want) {
			t.Errorf("%s: got %v, want %v", name, c.got, c.want)
		}
		if name == "bad PTX" && !strings.Contains(c.got.Error(), "adz") {
			t.Errorf("%s: the assembler's log is not in %v", name, c.got)
		}
	}
}
