package sim_test

import (
	"errors"
	"sync"
	"testing"

	"github.com/gocompile/gocompile/runtime/gpu/driver"
	"github.com/gocompile/gocompile/runtime/sim"
)

// diary notes the order in which work is done.
type diary struct {
	t    *testing.T
	text string
}

func (d *diary) add(s *sim.Stream, mark string) {
	check(d.t, s.Call(func() error { d.text += mark; return nil }))
}

func (d *diary) want(text string) {
	if d.t.Helper(); d.text != text {
		d.t.Fatalf("did %q, want %q", d.text, text)
	}
}

func (g *gpu) record(s *sim.Stream) driver.Event {
	e, err := g.NewEvent()
	check(g.t, err)
	check(g.t, s.Record(e))
	return e
}

func TestWorkIsDoneAsLateAsItMayBe(t *testing.T) {
	g, d := newGPU(t), diary{t: t}
	other := g.newStream()
	d.add(other, "a")
	e := g.record(other)
	d.add(other, "b")
	d.add(g.stream, "c")
	check(t, g.stream.Wait(e))
	check(t, other.Record(e)) // which is too late to matter to that wait
	d.add(g.stream, "d")
	d.want("")
	check(t, g.stream.Synchronize())
	d.want("cad")
	check(t, g.Free(g.alloc(1)))
	d.want("cadb")
}

func TestEvents(t *testing.T) {
	g, d := newGPU(t), diary{t: t}
	start := g.record(g.stream)
	d.add(g.stream, "a")
	end := g.record(g.stream)
	d.add(g.stream, "b")
	_, err := end.SecondsSince(start)
	wantError(t, err, "not been recorded and reached")
	for _, want := range []bool{false, true, true} {
		if done, err := end.Done(); done != want || err != nil {
			t.Fatalf("Done gives %v, %v, want %v", done, err, want)
		}
	}
	d.want("a")
	if seconds, err := end.SecondsSince(start); seconds < 0 || err != nil {
		t.Fatal(seconds, err)
	}
	check(t, end.Destroy())
	wantError(t, g.stream.Wait(end), "destroyed")
}

func TestTransfers(t *testing.T) {
	g := newGPU(t)
	source, a, b := g.pin(1, 2, 3), g.alloc(4), g.alloc(4)
	check(t, g.stream.Upload(a, source[1:]))
	check(t, g.stream.Fill(a+2, 9, 1))
	check(t, g.stream.Copy(b, a, 4))
	source[1] = 7
	if got := g.download(b, 3); string(got) != "\x07\x03\x09" {
		t.Fatalf("got %v", got)
	}
	wantError(t, g.stream.Upload(a, make([]byte, 1)), "not pinned")
	wantError(t, g.stream.Upload(a+2, source), "out of bounds")
	wantError(t, g.stream.Copy(a, a+1, 2), "overlap")
	wantError(t, g.Read(source[:1], b+3), "unwritten")
	check(t, g.Forget(b, 1))
	wantError(t, g.Read(source[:1], b), "unwritten")
	wantError(t, g.FreeHost(source[1:]), "not the start")
	check(t, g.FreeHost(source))
	wantError(t, g.stream.Download(source, a), "not pinned")
}

func TestKernelsReachPinnedMemoryWithTheParametersOfTheirLaunch(t *testing.T) {
	g := newGPU(t)
	host, address, err := g.AllocHost(4)
	check(t, err)
	k := kernel{body: "st.u32 [%out], 5;", threads: 1, out: address}
	l := k.launch()
	l.Function, err = g.Load(k.text(), "test", l.SharedBytes)
	check(t, err)
	check(t, g.stream.Launch(l))
	clear(l.Params[1])
	if check(t, g.stream.Synchronize()); host[0] != 5 {
		t.Fatalf("got %v", host)
	}
}

func TestOutOfMemory(t *testing.T) {
	d := sim.New(sim.Options{MemoryBytes: 100})
	a, err := d.Alloc(60)
	check(t, err)
	if _, err := d.Alloc(41); !errors.Is(err, driver.ErrOutOfMemory) {
		t.Fatalf("got %v", err)
	}
	check(t, d.Free(a))
	wantError(t, d.Free(a), "not the start of an allocation")
	_, err = d.Alloc(100)
	check(t, err)
}

func TestAFailureIsSticky(t *testing.T) {
	g, d, broken := newGPU(t), diary{t: t}, errors.New("broken")
	check(t, g.stream.Call(func() error { return broken }))
	d.add(g.stream, "a")
	e := g.record(g.stream)
	for _, err := range []error{g.stream.Synchronize(), g.newStream().Synchronize(), e.Synchronize(), g.Synchronize()} {
		if !errors.Is(err, broken) {
			t.Fatalf("got %v", err)
		}
	}
	d.want("")
}

func TestReplaysTakeBranchesInBothOrders(t *testing.T) {
	g, d := newGPU(t), diary{t: t}
	side := g.newStream()
	d.add(side, "-")
	graph, err := g.stream.Capture(func() error {
		d.add(g.stream, "a")
		check(t, side.Wait(g.record(g.stream)))
		d.add(side, "b")
		d.add(g.stream, "c")
		check(t, g.stream.Wait(g.record(side)))
		d.add(g.stream, "d")
		return nil
	})
	check(t, err)
	check(t, g.stream.Synchronize())
	d.want("")
	check(t, errors.Join(g.stream.Replay(graph), g.stream.Replay(graph), graph.Destroy(), g.stream.Synchronize(), side.Synchronize()))
	d.want("acbdabcd-")
	wantError(t, g.stream.Replay(graph), "destroyed")
}

func TestWhatACaptureForbids(t *testing.T) {
	g, d := newGPU(t), diary{t: t}
	side, outside := g.newStream(), g.record(g.stream)
	var inside driver.Event
	for want, enqueue := range map[string]func(){
		"waiting for a stream":  func() { _ = g.stream.Synchronize() },
		"the whole device":      func() { _ = g.Free(g.alloc(1)) },
		"asking about an event": func() { _, _ = inside.Done() },
		"recorded outside":      func() { _ = g.stream.Wait(outside) },
		"not waited for":        func() { _ = side.Wait(inside); d.add(side, "a") },
	} {
		_, err := g.stream.Capture(func() error { inside = g.record(g.stream); enqueue(); return nil })
		wantError(t, err, want)
	}
	wantError(t, side.Wait(inside), "recorded in a capture")
	check(t, g.Synchronize())
	d.want("")
}

func TestConcurrentUse(t *testing.T) {
	g := newGPU(t)
	var users sync.WaitGroup
	for i := range 4 {
		users.Go(func() {
			own := &gpu{g.Device, t, g.newStream()}
			for range 10 {
				k := kernel{body: "ld.u8 %r0, [%in]; st.u8 [%out], %r0;", threads: 1, in: own.upload([]byte{byte(i)}), out: own.alloc(1)}
				if err := own.try(k); err != nil || own.download(k.out, 1)[0] != byte(i) || own.Free(k.in) != nil {
					t.Errorf("user %d: %v", i, err)
				}
			}
		})
	}
	users.Wait()
}
