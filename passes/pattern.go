package passes

import (
	"strings"

	"github.com/gocompile/gocompile/graph"
)

// A rule replaces the nodes that fit a pattern, such as "(mul x 1)" or "(cast:f32 (neg x:bf16))". That is an
// operation and any of its first operands: further patterns, the constant 0 or 1, or one of the names x, y, z
// and _, which fit anything. A colon adds a dtype. Operands are seen as the pass has already rewritten them.
type rule struct {
	pattern string
	replace func(m *match) *graph.Node // as a graph.Rule does
}

// match is a node of the old graph, and the nodes of the new one that its pattern names.
type match struct {
	*graph.Rewriter
	old, x, y, z *graph.Node
}

// rewrite replaces each node by the first rule that it fits, and keeps the others.
func rewrite(g *graph.Graph, rules ...rule) *graph.Graph {
	var m match
	return graph.Rewrite(g, func(r *graph.Rewriter, old *graph.Node) *graph.Node {
		moved := r.Moved(old)
		for _, rule := range rules {
			if _, ok := m.fits(rule.pattern, moved); ok {
				return rule.replace(&match{r, old, m.x, m.y, m.z})
			}
		}
		return r.Like(old, moved.Args...)
	})
}

// fits reports whether n fits the pattern that text begins with, and returns the text after that.
func (m *match) fits(text string, n *graph.Node) (rest string, ok bool) {
	text, isOperation := strings.CutPrefix(strings.TrimPrefix(text, " "), "(")
	end := strings.IndexAny(text, " )")
	word, dtype, typed := strings.Cut(text[:end], ":")
	rest, ok = text[end:], !typed || dtype == n.DType.String()
	switch {
	case isOperation:
		ok = ok && word == n.Op.String()
		for i := 0; ok && rest[0] != ')'; i++ {
			rest, ok = m.fits(rest, n.Args[i])
		}
		rest = strings.TrimPrefix(rest, ")")
	case word == "0" || word == "1":
		ok = ok && n.Op == graph.Const && n.Value == graph.IntBits(n.DType, int64(word[0]-'0'))
	case word != "_":
		*[...]**graph.Node{&m.x, &m.y, &m.z}[word[0]-'x'] = n
	}
	return rest, ok
}
