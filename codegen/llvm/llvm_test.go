package llvm

import (
	"bytes"
	"debug/elf"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"runtime/pprof"
	"strings"
	"sync"
	"syscall"
	"testing"
	"unsafe"
)

func mustLoad(t testing.TB) *Library {
	t.Helper()
	l, err := Load()
	if err != nil {
		t.Skip(err)
	}
	return l
}

func build(l *Library, ir string) (Function, error) {
	object, err := l.Compile(ir, "")
	if err != nil {
		return 0, err
	}
	return l.Link(object, "f")
}

// sumIR stores the sum of a constant and its last five arguments through its first.
func sumIR(constant int) string {
	return fmt.Sprintf(`define void @f(i64* %%out, i64 %%a, i64 %%b, i64 %%c, i64 %%d, i64 %%e) {
		%%1 = add i64 %%a, %d
		%%2 = add i64 %%1, %%b
		%%3 = add i64 %%2, %%c
		%%4 = add i64 %%3, %%d
		%%5 = add i64 %%4, %%e
		store i64 %%5, i64* %%out
		ret void
	}`, constant)
}

// pinned returns the address of *p, which stays put until the test ends.
func pinned[T int64 | byte](t testing.TB, p *T) uintptr {
	var pinner runtime.Pinner
	pinner.Pin(p)
	t.Cleanup(pinner.Unpin)
	return uintptr(unsafe.Pointer(p))
}

func TestOneSymbolFromManyGoroutines(t *testing.T) {
	l := mustLoad(t)
	functions := make([]Function, 8)
	var wg sync.WaitGroup
	for i := range functions {
		wg.Go(func() {
			var err error
			if functions[i], err = build(l, sumIR(i)); err != nil {
				t.Error(err)
			}
		})
	}
	if wg.Wait(); t.Failed() {
		return
	}
	for i, f := range functions {
		var sum int64
		f.Call(&Args{pinned(t, &sum), 10, 200, 3000, 40000, 500000})
		if want := int64(543210 + i); sum != want {
			t.Errorf("function %d gave %d, want %d", i, sum, want)
		}
	}
}

// Collections and profiling interrupt the code with signals while it is on a stack that Go does not know.
func TestCallsSurviveSignals(t *testing.T) {
	f, err := build(mustLoad(t), `define void @f(i64* %out, i64 %n) {
		entry:
			%cells = alloca [4096 x i64], align 64
			%cell = getelementptr [4096 x i64], [4096 x i64]* %cells, i64 0, i64 0
			store volatile i64 0, i64* %cell
			br label %loop
		loop:
			%old = load volatile i64, i64* %cell
			%new = add i64 %old, 1
			store volatile i64 %new, i64* %cell
			%more = icmp slt i64 %new, %n
			br i1 %more, label %loop, label %done
		done:
			store i64 %new, i64* %out
			ret void
		}`)
	if err != nil {
		t.Fatal(err)
	}
	if pprof.StartCPUProfile(io.Discard) == nil {
		defer pprof.StopCPUProfile()
	}
	var wg sync.WaitGroup
	for caller := range 8 {
		wg.Go(func() {
			var count int64
			series, out := &Caller{}, int(pinned(t, &count))
			for i := range 40 {
				want := 200_000 + 100*caller + i
				if series.Call(f, out, want); count != int64(want) {
					t.Errorf("counted to %d, want %d", count, want)
				}
				if i%4 == 3 {
					series.Release()
				}
			}
		})
	}
	for range 10 {
		runtime.GC()
	}
	wg.Wait()
}

func TestMemoryIntrinsicsLink(t *testing.T) {
	f, err := build(mustLoad(t), `
		declare void @llvm.memset.p0i8.i64(i8*, i8, i64, i1)
		declare void @llvm.memcpy.p0i8.p0i8.i64(i8*, i8*, i64, i1)
		declare void @llvm.memmove.p0i8.p0i8.i64(i8*, i8*, i64, i1)
		define void @f(i8* %a, i8* %b, i8* %c, i64 %n) {
			call void @llvm.memset.p0i8.i64(i8* %a, i8 7, i64 %n, i1 false)
			call void @llvm.memcpy.p0i8.p0i8.i64(i8* %b, i8* %a, i64 %n, i1 false)
			call void @llvm.memmove.p0i8.p0i8.i64(i8* %c, i8* %b, i64 %n, i1 false)
			ret void
		}`)
	if err != nil {
		t.Fatal(err)
	}
	data := make([]byte, 300)
	f.Call(&Args{pinned(t, &data[0]), pinned(t, &data[100]), pinned(t, &data[200]), 100})
	if !bytes.Equal(data, bytes.Repeat([]byte{7}, len(data))) {
		t.Errorf("got %v, want all 7", data)
	}
}

func TestBadModulesAreErrors(t *testing.T) {
	l := mustLoad(t)
	for _, test := range []struct{ name, ir, want string }{
		{"syntax", `define void @f( {`, "expected type"},
		{"verifier", `define i64 @f() { %1 = add i64 %1, 1  ret i64 %1 }`, "Only PHI nodes"},
		{"diagnostic", `define void @f() { call void asm sideeffect "nonsense", ""()  ret void }`, "mnemonic"},
		{"fatal", `declare i32 @llvm.nvvm.read.ptx.sreg.tid.x()
			define i32 @f() { %1 = call i32 @llvm.nvvm.read.ptx.sreg.tid.x()  ret i32 %1 }`, "Cannot select"},
		{"undefined", `declare void @absent()  define void @f() { call void @absent()  ret void }`, "absent"},
		{"other symbol", `define void @g() { ret void }`, "not found"},
	} {
		t.Run(test.name, func(t *testing.T) {
			if _, err := build(l, test.ir); err == nil || !strings.Contains(err.Error(), test.want) {
				t.Errorf("got error %v, want one with %q", err, test.want)
			}
			if _, err := build(l, sumIR(0)); err != nil {
				t.Errorf("afterwards: %v", err)
			}
		})
	}
}

func TestDamagedObjectIsAnError(t *testing.T) {
	l := mustLoad(t)
	object, err := l.Compile(sumIR(0), "")
	if err != nil {
		t.Fatal(err)
	}
	for _, size := range []int{0, 10, len(object) / 2} {
		if _, err := l.Link(object[:size], "f"); err == nil {
			t.Errorf("linked the first %d of %d bytes", size, len(object))
		}
	}
}

func TestCompileFor(t *testing.T) {
	l := mustLoad(t)
	for m, want := range map[Machine]elf.Machine{
		{Triple: "aarch64-unknown-linux-gnu", CPU: "neoverse-n1"}: elf.EM_AARCH64,
		{Triple: "x86_64-unknown-linux-gnu", CPU: "haswell"}:      elf.EM_X86_64,
	} {
		object, err := l.CompileFor(m, sumIR(0))
		if err != nil {
			t.Fatal(err)
		}
		if file, err := elf.NewFile(bytes.NewReader(object)); err != nil || file.Machine != want {
			t.Errorf("%s: the object is not for %v (error %v)", m.Triple, want, err)
		}
		if text, err := l.Assembly(m, sumIR(0)); err != nil || !strings.Contains(text, "ret") {
			t.Errorf("%s: assembly %q, error %v", m.Triple, text, err)
		}
	}
	if _, err := l.CompileFor(Machine{Triple: "abacus"}, sumIR(0)); err == nil {
		t.Error("compiled for an unknown triple")
	}
}

func TestPathVariable(t *testing.T) {
	notLibrary := filepath.Join(t.TempDir(), unversionedName())
	if err := os.WriteFile(notLibrary, []byte("text"), 0o600); err != nil {
		t.Fatal(err)
	}
	for _, place := range []string{notLibrary, filepath.Dir(notLibrary), notLibrary + ".absent", t.TempDir()} {
		_, err := load(place)
		if err == nil || !strings.Contains(err.Error(), PathVariable+"="+place) || !strings.Contains(err.Error(), installAdvice()) {
			t.Errorf("%s: got error %v, want one that names the setting and the install command", place, err)
		}
	}
	l := mustLoad(t)
	if again, err := load(l.Path); err != nil || again.Version != l.Version {
		t.Errorf("loading %s: %v", l.Path, err)
	}
}

func TestLaterVersionsAreFound(t *testing.T) {
	for _, version := range []int{22, 30} {
		folder := t.TempDir()
		if err := os.Symlink(mustLoad(t).Path, filepath.Join(folder, fileNames(version)[0])); err != nil {
			t.Fatal(err)
		}
		if _, err := load(folder); err != nil {
			t.Errorf("version %d: %v", version, err)
		}
	}
}

// The test runs again in a new process, which leaves itself too little address space for the library.
func TestALowLimitOnAddressSpaceIsNamed(t *testing.T) {
	const variable = "GOCOMPILE_TEST_LIMITED"
	if runtime.GOOS != "linux" {
		t.Skip("only Linux enforces the limit")
	} else if os.Getenv(variable) == "" {
		mustLoad(t)
		again := exec.Command(os.Args[0], "-test.run", t.Name())
		again.Env = append(os.Environ(), variable+"=1")
		if output, err := again.CombinedOutput(); err != nil {
			t.Errorf("%v: %s", err, output)
		}
		return
	}
	var pages uint64
	sizes, _ := os.ReadFile("/proc/self/statm")
	if _, err := fmt.Sscan(string(sizes), &pages); err != nil {
		t.Fatal(err)
	}
	limit := pages*uint64(os.Getpagesize()) + 48<<20
	if err := syscall.Setrlimit(syscall.RLIMIT_AS, &syscall.Rlimit{Cur: limit, Max: limit}); err != nil {
		t.Fatal(err)
	}
	if _, err := Load(); !strings.Contains(fmt.Sprint(err), "ulimit -v") || strings.Contains(fmt.Sprint(err), installAdvice()) {
		t.Errorf("got %v", err)
	}
}

// Two versions cannot share a process, so the tests run again in a new one for each.
func TestOtherVersions(t *testing.T) {
	if os.Getenv(PathVariable) != "" {
		t.Skip(PathVariable + " chooses the version")
	}
	l := mustLoad(t)
	for _, version := range versions {
		if strings.HasPrefix(l.Version, fmt.Sprint(version)) {
			continue
		}
		for _, name := range fileNames(version) {
			if paths, _ := filepath.Glob("/usr/lib/*/" + name); len(paths) > 0 {
				cmd := exec.Command(os.Args[0])
				cmd.Env = append(os.Environ(), PathVariable+"="+paths[0])
				if output, err := cmd.CombinedOutput(); err != nil {
					t.Errorf("%s: %v\n%s", paths[0], err, output)
				}
				break
			}
		}
	}
}

func BenchmarkCall(b *testing.B) {
	f, err := build(mustLoad(b), sumIR(0))
	if err != nil {
		b.Fatal(err)
	}
	args := &Args{pinned(b, new(int64))}
	b.ReportAllocs()
	for b.Loop() {
		f.Call(args)
	}
}
