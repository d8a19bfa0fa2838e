package vet

import (
	"cmp"
	"fmt"
	"go/token"
	"slices"

	"golang.org/x/tools/go/analysis"
)

// A cause is a kind of break.
type cause struct{ category, reason, hint string }

const (
	observeIt = "read it in gocompile.Observe, or return the tensor and read it after the call"
	logLater  = "log it in gocompile.Observe, or log its Shape"
	splitHint = "pass the tensor itself to SplitBy"
)

var formatting = cause{"format", "formatting a tensor needs its value on the host", logLater}

func readOf(operation string) cause {
	c := cause{"read", operation + " needs the tensor's value on the host", observeIt}
	switch operation {
	case "Item":
		c.hint += "; to branch on it use tensor.Where, or gocompile.Check"
	case "Ints":
		c.hint += "; to split by it use SplitBy"
	case "String":
		c.category, c.hint = formatting.category, logLater
	}
	return c
}

func sizeOf(operation string) cause {
	c := cause{"size", operation + " needs the tensor's value on the host, to size a result", "give Bincount or OneHot a fixed number of classes"}
	if operation == "RepeatBy" {
		c.hint = "use RepeatInterleave if the counts are equal, or IndexSelect with indices made before the step"
	}
	return c
}

func rowsOf(operation string) cause {
	return cause{
		"rows", operation + " needs the number of rows in a piece of SplitBy, Nonzero or MaskedSelect on the host",
		"treat empty pieces like the others, take other sizes with Dim, and Cat or IndexAdd the pieces before anything that mixes rows",
	}
}

// A finding is a break and the calls that lead to it, outermost first. chain[start] is the call of
// Compile, the next link names the compiled function, and the last is the read.
type finding struct {
	cause
	chain []*site
	start int
}

func (f finding) read() *site { return f.chain[len(f.chain)-1] }

// key tells a finding from those of other compiled functions and other reads.
func (f finding) key() string {
	return fmt.Sprint(f.chain[f.start].Position, f.read().Position)
}

// A reporter turns findings into diagnostics, one for each place and reason.
type reporter struct {
	pass        *analysis.Pass
	program     *program
	own         *outline
	seen        map[placedReason]bool
	diagnostics []analysis.Diagnostic
}

type placedReason struct {
	pos    token.Pos
	reason string
}

func newReporter(pass *analysis.Pass, p *program, own *outline) *reporter {
	return &reporter{pass: pass, program: p, own: own, seen: map[placedReason]bool{}}
}

func (r *reporter) add(f finding) {
	at := len(f.chain) - 1
	for at >= 0 && f.chain[at].Package != r.own.Path {
		at--
	}
	// A dependency that compiles a break of its own making has been told so.
	if at < 0 || at < f.start && r.program.reported[f.key()] ||
		slices.ContainsFunc(f.chain[min(at, f.start):], func(s *site) bool { return s.Allowed }) {
		return
	}
	if !slices.Contains(r.own.Reported, f.key()) {
		r.own.Reported = append(r.own.Reported, f.key())
	}
	place := f.chain[at]
	if key := (placedReason{place.pos, f.reason}); !r.seen[key] {
		r.seen[key] = true
		r.diagnostics = append(r.diagnostics, r.diagnose(f, at))
	}
}

func (r *reporter) diagnose(f finding, at int) analysis.Diagnostic {
	place := f.chain[at]
	d := analysis.Diagnostic{Pos: place.pos, End: place.end, Category: f.category}
	if place != f.read() {
		d.Message = fmt.Sprintf("graph break in %s: %s; %s", place.Callee, f.reason, f.hint)
	} else {
		hint := f.hint
		if fix, ok := splitByFix(r.pass, place.call); ok {
			d.SuggestedFixes, hint = []analysis.SuggestedFix{fix}, splitHint
		} else if fix, ok := observeFix(r.pass, place.call); ok && f.category != "rows" && f.category != "size" {
			d.SuggestedFixes, hint = []analysis.SuggestedFix{fix}, logLater
		}
		d.Message = fmt.Sprintf("graph break: %s; %s", f.reason, hint)
	}
	for i := min(at, f.start); i < len(f.chain); i++ {
		link, message := f.chain[i], "calls "+f.chain[i].Callee
		switch {
		case link == place:
			continue
		case link == f.read():
			message = f.reason
		case i == f.start:
			message = "compiled here"
		case !link.IsCall || i == f.start+1:
			continue // it only names the function that the link before it calls
		}
		d.Related = append(d.Related, analysis.RelatedInformation{Pos: r.pos(link), Message: message})
	}
	return d
}

// pos returns a position that prints as the site's. Under go vet a dependency's source is not in the
// file set, so a stand-in for it is added.
func (r *reporter) pos(s *site) token.Pos {
	if s.Package == r.own.Path {
		return s.pos
	}
	file := r.pass.Fset.AddFile(s.Position.Filename, -1, 1)
	file.AddLineColumnInfo(0, s.Position.Filename, s.Position.Line, s.Position.Column)
	return file.Pos(0)
}

func (r *reporter) flush() {
	slices.SortStableFunc(r.diagnostics, func(a, b analysis.Diagnostic) int { return cmp.Compare(a.Pos, b.Pos) })
	for _, d := range r.diagnostics {
		r.pass.Report(d)
	}
}
