// Package syntax parses PTX text. It knows the grammar, and nothing of what instructions mean. It is the compiler's own.
package syntax

// Module is one PTX file.
type Module struct {
	Target    string
	Variables []*Variable
	Functions map[string]*Function
}

// Function is an entry, or a function that entries call.
type Function struct {
	Name            string
	Entry           bool
	Results, Params []*Variable
	Directives      map[string][]int // maxntid, reqntid and the like
	Body            *Scope           // nil for a declaration
}

// Variable declares registers, or some bytes of another state space.
type Variable struct {
	Line        int
	Name        string
	Space, Type string // with no dot
	Align       int    // zero for that of the type
	Elements    int    // zero for an array of open size
	Registers   int    // the n of name<n>, or zero
	Values      []Operand
}

// A Statement is a [*Scope], a [*Variable], a [Label] or an [*Instruction].
type Statement interface{ statement() }

// Scope is the statements between braces. The labels and variables among them are its own.
type Scope struct{ Statements []Statement }

// Label names the instruction after it.
type Label string

// Instruction is an opcode with its modifiers, as in ld.global.f32, and its operands.
type Instruction struct {
	Line     int
	Guard    *Operand
	Name     string
	Operands []Operand
}

func (*Scope) statement()       {}
func (*Variable) statement()    {}
func (Label) statement()        {}
func (*Instruction) statement() {}

// Kind is the form of an operand.
type Kind int

// The forms of operands.
const (
	Name    Kind = iota // x, !x or x+Bits
	Integer             // Bits
	Single              // 0f, then Bits
	Double              // 0d, then Bits; or a decimal fraction
	Vector              // {Items}
	Address             // [Items]
	List                // (Items)
	Pair                // Items[0]|Items[1]
)

// Operand is an argument of an instruction, or an initial value.
type Operand struct {
	Kind    Kind
	Name    string
	Negated bool
	Bits    uint64
	Items   []Operand
}
