package ptx

// Generation is a set of instructions for which there are kernels. Only products and attention have a
// schedule of their own in each.
type Generation int

const (
	// Hopper has wgmma, TMA and conversions of float8. No other compute capability than 9.0 runs its code.
	Hopper Generation = iota
	// Ampere has mma.sync, ldmatrix and cp.async. The driver assembles its code for any card from 8.0 on.
	Ampere
)

// ampereSharedBytes is the most shared memory that a block can have on every one of those cards.
const ampereSharedBytes = 99 << 10

// Architecture returns the name that LLVM and ptxas have for g.
func (g Generation) Architecture() string { return [...]string{Hopper: "sm_90a", Ampere: "sm_80"}[g] }

// code returns c as g's, under a symbol that no other generation uses.
func (g Generation) code(c Code) Code {
	if c.Generation = g; g == Ampere {
		c.Symbol += "_sm80"
	}
	return c
}
