package ptx

import (
	"fmt"
	"strings"

	"github.com/gocompile/gocompile/codegen"
)

// This file spells Hopper's asynchronous copies, and the barriers that track them. Addresses in shared
// memory, coordinates and parities are i32.

// tileAlignment is the period of the 128-byte swizzle, on which a tile must start.
const tileAlignment = 1024

// tiles returns the first address in shared memory at which a tile can start. The entry must ask for
// tileAlignment bytes more than it uses.
func (t *thread) tiles() codegen.Value {
	return t.SharedMemory().Plus(tileAlignment - 1).And(t.i32(-tileAlignment))
}

// mbarrier is 8 bytes of shared memory. A phase of it ends once its count of threads has arrived, and
// all the bytes that they expected have been copied.
type mbarrier struct{ address codegen.Value }

// at returns the barrier i places on in an array.
func (b mbarrier) at(i codegen.Value) mbarrier { return mbarrier{b.address.Add(i.Times(8))} }

func (b mbarrier) init(count int) {
	do(b.address.Func(), fmt.Sprintf("mbarrier.init.shared::cta.b64 [$0], %d;", count), b.address)
}

func (b mbarrier) arrive() {
	do(b.address.Func(), "mbarrier.arrive.shared::cta.b64 _, [$0];", b.address)
}

// expect arrives, and makes the phase wait for copies of so many bytes too.
func (b mbarrier) expect(bytes int) {
	do(b.address.Func(), fmt.Sprintf("mbarrier.arrive.expect_tx.shared::cta.b64 _, [$0], %d;", bytes), b.address)
}

// wait returns once the phase of the given parity has ended. For a new barrier, that of parity 1 has.
func (b mbarrier) wait(parity codegen.Value) {
	do(b.address.Func(), `{
	.reg .pred ended;
	again:
	mbarrier.try_wait.parity.shared::cta.b64 ended, [$0], $1;
	@!ended bra again;
	}`, b.address, parity)
}

// publish orders this thread's earlier writes to shared memory, new barriers among them, before what TMA
// and wgmma do there after the next barrier.
func (t *thread) publish() { do(t.Func, "fence.proxy.async.shared::cta;") }

// tensorMap is the address of one, in a table.
type tensorMap struct{ address codegen.Value }

// acquire must precede a thread's use of the map, since the host rewrites tables between launches. The empty
// group makes ptxas wait for the fence, which it otherwise may not (triton-lang/triton#7293).
func (m tensorMap) acquire() {
	f := m.address.Func()
	do(f, "fence.proxy.tensormap::generic.acquire.sys [$0], 128;", m.address)
	do(f, "cp.async.bulk.commit_group;")
	do(f, "cp.async.bulk.wait_group.read 0;")
}

// load starts to copy the box at the coordinates, innermost first, and counts its bytes on a barrier.
func (m tensorMap) load(to codegen.Value, done mbarrier, at ...codegen.Value) {
	text := "cp.async.bulk.tensor.%dd.shared::cluster.global.mbarrier::complete_tx::bytes [$0], [$1, %s], [$2];"
	do(to.Func(), fmt.Sprintf(text, len(at), registers(3, len(at))), append([]codegen.Value{to, m.address, done.address}, at...)...)
}

// registers spells a vector of an asm's operands.
func registers(first, count int) string {
	names := make([]string, count)
	for i := range names {
		names[i] = fmt.Sprint("$", first+i)
	}
	return "{" + strings.Join(names, ", ") + "}"
}
