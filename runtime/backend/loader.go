package backend

import (
	"cmp"
	"fmt"
	"runtime"
	"sync"

	"github.com/gocompile/gocompile/codegen/cache"
)

// Source is how to make one function, whose handle is an F.
type Source[F any] struct {
	Symbol   string
	IR       func() string
	Compile  func(ir string) (object []byte, err error)
	Identity string // all but the IR that Compile's result depends on
	Link     func(ir string, object []byte) (F, error)
}

// Build links the object in the disk cache, or else compiles one. The key is the IR itself, so no change to
// a generator can meet the code of an older one.
func (s Source[F]) Build() (f F, err error) {
	defer func() {
		if fault := recover(); fault != nil {
			err = fmt.Errorf("%v", fault)
		}
		if err != nil {
			err = fmt.Errorf("building %s: %w", s.Symbol, err)
		}
	}()
	ir := s.IR()
	disk, key := cache.Default(), cache.NewKey(s.Identity, ir)
	if object := disk.Get(key); object != nil {
		if f, err = s.Link(ir, object); err == nil {
			return f, nil
		}
	}
	object, err := s.Compile(ir)
	if err != nil {
		return f, err
	}
	Counters.Generated.Add(1)
	disk.Put(key, object)
	return s.Link(ir, object)
}

// Loader builds each of a device's functions once. It is safe for concurrent use.
type Loader[F any] struct{ built sync.Map } // of func() (F, error), by symbol

// Load returns each source's function, and how many are new. Those it builds on all cores, starting them in order.
func (l *Loader[F]) Load(sources []Source[F]) (functions []F, fresh int, err error) {
	functions, errs := make([]F, len(sources)), make([]error, len(sources))
	var builders sync.WaitGroup
	cores := make(chan struct{}, runtime.GOMAXPROCS(0))
	for i, s := range sources {
		build, known := l.built.LoadOrStore(s.Symbol, sync.OnceValues(s.Build))
		get := func() {
			if functions[i], errs[i] = build.(func() (F, error))(); errs[i] != nil {
				l.built.Delete(s.Symbol) // the cause may pass, as a lack of memory does
			}
		}
		if known {
			builders.Go(get) // which at most waits for another
			continue
		}
		fresh++
		cores <- struct{}{}
		builders.Go(func() { get(); <-cores })
	}
	builders.Wait()
	return functions, fresh, cmp.Or(errs...)
}
