package llvm

import (
	"errors"
	"fmt"
	"runtime"
	"slices"
	"sync"
	"unsafe"

	"github.com/ebitengine/purego"
)

// Link loads an object file into this process and returns its function symbol, which should be the
// only one that it exports. The object may call the C library, libm included. Linking another object
// with the same symbol leaves the earlier function as it was.
func (l *Library) Link(object []byte, symbol string) (Function, error) {
	f, err := l.linker.link(l.c, object, symbol)
	if err != nil {
		return 0, fmt.Errorf("LLVM %s: linking %s: %w", l.Version, symbol, err)
	}
	return f, nil
}

// linker places each object in the first namespace where its symbol is still free.
type linker struct {
	mu         sync.Mutex
	namespaces []*namespace
	reporter   uintptr // a C function that adds to reported
	reported   error   // the causes of the current link's failure, which LLVM would otherwise print
}

// namespace is one LLJIT instance: the C API of LLVM 14 can search only an instance's main library.
type namespace struct {
	jit     jitRef
	symbols map[string]bool
}

func (l *linker) link(c *api, object []byte, symbol string) (f Function, err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	n, err := l.namespaceWithout(c, symbol)
	if err != nil {
		return 0, err
	}
	l.reported = nil
	if f, err = n.add(c, object, symbol); err != nil {
		// What the object left defined is unknown, so nothing more goes into this namespace.
		l.namespaces = slices.DeleteFunc(l.namespaces, func(other *namespace) bool { return other == n })
		return 0, errors.Join(l.reported, err)
	}
	return f, nil
}

func (l *linker) namespaceWithout(c *api, symbol string) (*namespace, error) {
	for _, n := range l.namespaces {
		if !n.symbols[symbol] {
			return n, nil
		}
	}
	if err := exposeLibm(); err != nil {
		return nil, err
	}
	n := &namespace{symbols: make(map[string]bool)}
	if err := c.takeError(c.createJIT(&n.jit, 0)); err != nil {
		return nil, err
	}
	var process generatorRef
	if err := c.takeError(c.createProcessGenerator(&process, c.jitGetGlobalPrefix(n.jit), 0, 0)); err != nil {
		return nil, err
	}
	c.dylibAddGenerator(c.jitGetMainDylib(n.jit), process)
	if l.reporter == 0 {
		l.reporter = purego.NewCallback(func(_ uintptr, e errorRef) { l.reported = errors.Join(l.reported, c.takeError(e)) })
	}
	c.sessionSetErrorReporter(c.jitGetSession(n.jit), l.reporter, 0)
	l.namespaces = append(l.namespaces, n)
	return n, nil
}

// exposeLibm puts libm among the symbols of the process, which is where objects find theirs. On
// macOS it is part of libSystem, and there already.
var exposeLibm = sync.OnceValue(func() error {
	if runtime.GOOS == "darwin" {
		return nil
	}
	_, err := purego.Dlopen("libm.so.6", purego.RTLD_LAZY|purego.RTLD_GLOBAL)
	return err
})

func (n *namespace) add(c *api, object []byte, symbol string) (f Function, err error) {
	defer recoverAbort(&err)
	buffer := c.createBuffer(unsafe.SliceData(object), uintptr(len(object)), symbol)
	if err := c.takeError(c.jitAddObjectFile(n.jit, c.jitGetMainDylib(n.jit), buffer)); err != nil {
		return 0, err
	}
	n.symbols[symbol] = true
	var address uintptr
	err = c.takeError(c.jitLookup(n.jit, &address, symbol))
	return Function(address), err
}
