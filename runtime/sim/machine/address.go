package machine

import "github.com/gocompile/gocompile/runtime/sim/syntax"

// space is a state space, or what else a name can stand for.
type space int

const (
	genericSpace space = iota
	globalSpace        // constants too
	sharedSpace
	localSpace
	paramSpace
	registerSpace
	codeSpace
)

var spaces = map[string]space{
	"": genericSpace, "global": globalSpace, "const": globalSpace, "local": localSpace, "param": paramSpace,
	"shared": sharedSpace, "shared::cta": sharedSpace, "shared::cluster": sharedSpace,
}

// window returns the generic address at which a space starts. Windows lie below global memory.
func (s space) window() uint64 {
	if s <= globalSpace {
		return 0
	}
	return uint64(s) << 32
}

// resolve returns the space of a generic address, and the address within it.
func resolve(address uint64) (space, uint64) {
	if s := space(address >> 32); s >= sharedSpace && s <= paramSpace {
		return s, address - s.window()
	}
	return globalSpace, address
}

func (d *decoder) space() space {
	return spaces[d.option("global", "const", "local", "param", "shared", "shared::cta", "shared::cluster")]
}

// address is an operand of the form [base+offset].
type address struct {
	space  space
	base   operand
	offset uint64
	mask   uint64
}

func (a *address) of(base uint64) uint64 { return (base + a.offset) & a.mask }

func (d *decoder) address(in space) address {
	o := d.next()
	if o.Kind != syntax.Address || len(o.Items) != 1 {
		d.fail("an operand must be an address")
	}
	return d.addressOf(o.Items[0], in)
}

func (d *decoder) addressOf(o syntax.Operand, in space) address {
	a := address{space: in, offset: o.Bits, mask: b64.ones()}
	switch s := d.scope.lookup(o.Name); {
	case o.Kind == syntax.Integer:
		a.base = d.constant(0)
	case s != nil && s.space < registerSpace:
		if in != s.space && in != genericSpace && (in != paramSpace || s.space != localSpace) {
			d.fail("%s is in another state space", o.Name)
		}
		a.space, a.base = s.space, d.constant(s.address)
	case s != nil && s.typ.bits == 32 && in > globalSpace:
		o.Bits = 0
		a.base, a.mask = d.sourceOf(o, b32, exact), b32.ones()
	default:
		o.Bits = 0
		a.base = d.sourceOf(o, b64, exact)
	}
	if a.space == sharedSpace { // the hardware has no more bits, and LLVM widens these with either sign
		a.mask = b32.ones()
	}
	return a
}

// locate returns one lane's address.
func (w *warp) locate(a *address, lane int) (space, uint64) {
	at := a.of(w.defined(a.base, 1<<lane)[lane])
	if a.space == genericSpace {
		return resolve(at)
	}
	return a.space, at
}

// locateShared is locate for an address that must be in shared memory.
func (w *warp) locateShared(a *address, lane int) uint64 {
	in, at := w.locate(a, lane)
	if in != sharedSpace {
		w.fail(lane, "out of bounds: address %#x is not in shared memory", at)
	}
	return at
}

func convertAddress(d *decoder) action {
	to, window := d.has("to"), d.space().window()
	if to {
		window = -window
	}
	d.need("u64")
	return d.lanewise(unary(func(a uint64) uint64 { return a + window }), b64, b64)
}
