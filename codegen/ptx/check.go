package ptx

import (
	"github.com/gocompile/gocompile/codegen"
	"github.com/gocompile/gocompile/graph/kernel"
)

// StatusBytes is the size of a run's status: an i64 that is zero until a check fails, and from then on
// that check's number, and its culprit, another.
const StatusBytes = 16

// BindCheck returns the grid that makes a check, whose number must not be zero.
func (t Target) BindCheck(c *kernel.Check, number int) Grid {
	var table Table
	table.putPointer(Location{c.OK.Buffer, c.OK.Offset})
	table.putPointer(Location{c.Culprit.Buffer, 8 * c.Culprit.Offset})
	table.putInts(number)
	return Grid{Blocks: 1, Table: table, Code: t.Generation.code(Code{Symbol: "check", Threads: 1, body: func(t *thread) {
		args := t.args()
		t.If(args.pointer(codegen.Bool).Load().Not(), func() {
			t.status.Skip(1).Store(args.pointer(codegen.I64).Load())
			t.status.Store(args.int())
		})
	}})}
}
