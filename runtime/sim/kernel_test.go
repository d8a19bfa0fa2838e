package sim_test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/gocompile/gocompile/runtime/gpu/driver"
)

// frame is what the tests' kernels start with. The body has:
//
//	%in, %out, %map   the parameters
//	%t, %s            the thread's index, and the address of shared memory
//	%mine, %to, %slot the thread's own 4 bytes of in, out and shared memory
//	%first, %warp0    whether it is thread 0, and in warp 0
const frame = `.version 8.3
.target sm_90a
.address_size 64
.extern .shared .align 1024 .b8 memory[];
%s
.visible .entry test(.param .u64 in, .param .u64 out, .param .u64 map) .maxntid %d, 1, 1 .minnctapersm 1
{
.reg .pred %%p<8>, %%first, %%warp0;
.reg .b16 %%h<8>;
.reg .b32 %%r<16>, %%t, %%s, %%slot;
.reg .f32 %%f<128>;
.reg .b64 %%d<8>, %%in, %%out, %%map, %%mine, %%to;
ld.param.u64 %%in, [in];
ld.param.u64 %%out, [out];
ld.param.u64 %%map, [map];
mov.u32 %%t, %%tid.x;
mov.u32 %%s, memory;
mad.wide.u32 %%mine, %%t, 4, %%in;
mad.wide.u32 %%to, %%t, 4, %%out;
mad.lo.u32 %%slot, %%t, 4, %%s;
setp.eq.u32 %%first, %%t, 0;
setp.lt.u32 %%warp0, %%t, 32;
%s
}
`

// kernel is a body for the frame, and how to launch it.
type kernel struct {
	module, body    string
	threads, blocks int
	in, out, table  driver.Address
}

func (k kernel) text() string { return fmt.Sprintf(frame, k.module, k.threads, k.body) }

func (k kernel) launch() driver.Launch {
	return driver.Launch{
		Grid: [3]int{max(k.blocks, 1), 1, 1}, Block: [3]int{k.threads, 1, 1}, SharedBytes: 32 << 10,
		Params: [][]byte{pointer(k.in), pointer(k.out), pointer(k.table)},
	}
}

func (g *gpu) try(k kernel) error { return g.run(k.text(), "test", k.launch()) }

// assemble has ptxas confirm that a test's kernel is PTX, if ptxas is on the path.
func assemble(t *testing.T, k kernel) {
	t.Helper()
	if _, err := exec.LookPath("ptxas"); err != nil {
		return
	}
	file := filepath.Join(t.TempDir(), "test.ptx")
	check(t, os.WriteFile(file, []byte(k.text()), 0o600))
	if out, err := exec.Command("ptxas", "-O0", "-arch=sm_90a", "-o", file+".cubin", file).CombinedOutput(); err != nil {
		t.Errorf("ptxas: %v\n%s", err, out)
	}
}

func wantError(t *testing.T, err error, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), part) {
			t.Fatalf("got %v, want an error with %q", err, part)
		}
	}
}
