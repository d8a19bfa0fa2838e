package vet

import (
	"go/ast"
	"go/token"
	"slices"
)

// outlines is the fact of a package that uses tensors. It repeats the outlines of the package's
// dependencies, because go vet hands on package facts to direct importers only.
//
// Facts are encoded with gob and shared between passes: they hold no maps, no nil elements, and are
// never changed once exported.
type outlines struct{ Packages []*outline }

func (*outlines) AFact()         {}
func (*outlines) String() string { return "outlines" }

// An outline is what the walk needs of one package.
type outline struct {
	Path      string
	Functions []*function // declared functions and methods, and the initializer of each variable
	Promoted  []promotion
	Reported  []string // the keys of its findings, which importers do not repeat
}

// A promotion says that a type has a method by way of an embedded field.
type promotion struct {
	Method, Field string
	Type          staticType // the field's
}

type function struct {
	Name     string // "path.F", "path.T.M" or "path.variable"; empty for a literal
	Params   []variable
	Body     []*stmt
	LoopBody bool     // a return leaves the enclosing function
	Mentions []string // the functions and package variables it names, in its literals too
}

// A variable is a local's number within its package. Zero is the blank identifier.
type variable int

type stmtOp int

const (
	doEval    stmtOp = iota // X
	doDefine                // Target := X
	doReplace               // Target = X, on every path that sees Target's later uses
	doAssign                // Target = X, on some paths
	doIf                    // if X { Body } else { Else }
	doBlock                 // Body, which a jump leaves: a loop or a switch
	doRange                 // Target is the body as a literal, whose parameter Element takes X's elements
	doReturn                // X
	doJump                  // break, continue, or a path that ends in a panic
	doDefer                 // X
	doGo                    // X
)

type stmt struct {
	Op         stmtOp
	Target, X  *expr
	Body, Else []*stmt
	Element    int
}

type exprOp int

const (
	opPlain    exprOp = iota // evaluates Args, and is a Go value of no interest
	opConstant               // Name is the value
	opLocal                  // Variable
	opGlobal                 // Name
	opFunc                   // Name, bound to Args[0] if there is one
	opMethod                 // the method Name of the interface value Args[0]
	opLiteral                // Literal
	opField                  // the field Name of Args[0]
	opObject                 // a new object whose field Fields[i] is Args[i]
	opCall                   // Args[0] applied to the rest; variadic arguments come as one object
	opAnyOf                  // any of Args; nil if there are none
	opNot
	opAnd
	opOr
)

// elements is the one field of a slice, array, map or channel. A tuple's fields are "0", "1" and so on.
// A pointer is not told apart from what it points to.
const elements = "[]"

type expr struct {
	Op       exprOp
	Name     string
	Variable variable
	Args     []*expr
	Fields   []string
	Literal  *function
	Type     staticType
	Site     *site // of a call, or of the mention of a function
}

// A site is a place in the source that can be a link in a finding's chain.
type site struct {
	Package  string
	Position token.Position
	Callee   string // as the source spells it
	IsCall   bool
	Allowed  bool

	// Valid only in the pass over Package.
	pos, end token.Pos
	call     *ast.CallExpr
}

// A program is a package's outline linked with those of its dependencies.
type program struct {
	functions map[string]*function
	promoted  map[string]promotion
	reported  map[string]bool
	callers   map[string][]string
}

func link(packages []*outline) *program {
	p := &program{map[string]*function{}, map[string]promotion{}, map[string]bool{}, map[string][]string{}}
	for _, o := range packages {
		for _, f := range o.Functions {
			p.functions[f.Name] = f
			for _, name := range f.Mentions {
				p.callers[name] = append(p.callers[name], f.Name)
			}
		}
		for _, promotion := range o.Promoted {
			p.promoted[promotion.Method] = promotion
		}
		for _, key := range o.Reported {
			p.reported[key] = true
		}
	}
	return p
}

// reachingCompile returns the functions of o from which a call of Compile may follow.
func (p *program) reachingCompile(o *outline) []*function {
	reaches := map[string]bool{}
	var mark func(name string)
	mark = func(name string) {
		if !reaches[name] {
			reaches[name] = true
			for _, caller := range p.callers[name] {
				mark(caller)
			}
		}
	}
	mark(compile)
	return slices.DeleteFunc(slices.Clone(o.Functions), func(f *function) bool { return !reaches[f.Name] })
}
