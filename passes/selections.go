package passes

import (
	"slices"

	"github.com/gocompile/gocompile/graph"
)

// sortSelections turns a loop that selects rows by a mask in each round, and adds what it makes of them to a
// total, into a loop over the pieces of one split. Masks that compare one tensor with different numbers
// cannot overlap, so the split needs only as many rows as that tensor has elements.
//
//	%i0 = piece (nonzero (eq %chosen 0)) …         %order = argsort %chosen
//	%i1 = piece (nonzero (eq %chosen 1)) …    →    %i0 = piece %order (histogram of %chosen) index=0
//	                                               %i1 = piece %order (histogram of %chosen) index=1
func sortSelections(g *graph.Graph) *graph.Graph {
	owners := pieceOwners(g)
	type member struct {
		*family
		group int
	}
	members, converts := map[*graph.Node]member{}, map[*graph.Node]bool{} // by a selection's counts; scatters
	for _, f := range families(g, owners) {
		for group, counts := range f.selections {
			members[counts] = member{f, group}
		}
		for _, n := range f.scatters {
			converts[n] = true
		}
	}
	return graph.Rewrite(g, func(r *graph.Rewriter, old *graph.Node) *graph.Node {
		if !converts[old] && (old.Op != graph.CheckIndex || lonePiece(old, 0) == nil || members[lonePiece(old, 0).Args[0]].family == nil) {
			return r.Copy(old)
		}
		args := r.Args(old)
		for i := min(1, len(args)-1); i < len(args); i++ {
			join := lonePiece(old, i)
			m := members[join.Args[0]]
			m.sort(r)
			piece := resizing{r, m.positions.Len(), func(*graph.Node) *graph.Node { return m.pieces[m.group] }, m.resized}.of(join.Args[1], owners)
			args[i] = r.Reshape(r.Apply(graph.Join, m.counts, piece), graph.Resized(args[i].Shape, 0, m.positions.Len())...)
		}
		return r.Like(old, args...)
	})
}

// family is the selections of one loop, which become the groups of a split in this order.
type family struct {
	selections []*graph.Node // their counts
	scatters   []*graph.Node
	choices    []*choice

	// In the new graph:
	positions, counts *graph.Node
	pieces            []*graph.Node
	resized           map[*graph.Node]*graph.Node
}

// choice stands for masks that hold where a key has some consecutive values, and for their groups.
type choice struct {
	key  *graph.Node
	walk graph.Layout // over the key: the mask's dimensions, and then any that it is the disjunction along
	each int          // the keys for one element of a mask

	value, values int // the first, and how many
	group, step   int // of the first value, and from each to the next
}

// families returns the loops over selections that do the same in each round.
func families(g *graph.Graph, owners []*graph.Node) (found []*family) {
	taken := map[*graph.Node]*family{}
	for _, chain := range selectionChains(g, owners) {
		if len(chain) < 2 || selectionObstacle(chain, owners) != "" {
			continue
		}
		selections := operands(lonePieces(chain, 1), 0)
		if f := taken[selections[0]]; f != nil && slices.Equal(f.selections, selections) {
			f.scatters = append(f.scatters, chain...)
		} else if all(selections, func(n *graph.Node) bool { return taken[n] == nil }) {
			f = &family{selections: selections, scatters: chain, resized: map[*graph.Node]*graph.Node{}}
			for group, n := range chain {
				taken[selections[group]] = f
				f.add(maskOf(n, owners), group)
			}
			found = append(found, f)
		}
	}
	return found
}

// maskOf returns the mask that selected the rows of a scatter, or nil if they are a piece of a split.
func maskOf(scatter *graph.Node, owners []*graph.Node) *graph.Node {
	if source := owners[lonePiece(scatter, 1).Args[1].ID].Args[0]; source.Op == graph.Nonzero {
		return source.Args[0]
	}
	return nil
}

func selectionChains(g *graph.Graph, owners []*graph.Node) [][]*graph.Node {
	return scatterChains(g, func(last, n *graph.Node) bool { return maskOf(last, owners) != nil && maskOf(n, owners) != nil })
}

func lonePieces(nodes []*graph.Node, operand int) []*graph.Node {
	joins := make([]*graph.Node, len(nodes))
	for i, n := range nodes {
		joins[i] = lonePiece(n, operand)
	}
	return joins
}

// selectionObstacle says why the rounds of a loop over selections cannot be grouped, or returns "".
func selectionObstacle(chain, owners []*graph.Node) string {
	used := map[*graph.Node]bool{}
	for _, counts := range operands(lonePieces(chain, 1), 0) {
		if used[counts] {
			return "the same mask is used in two rounds"
		}
		used[counts] = true
	}
	seen := map[[2]*graph.Node]bool{}
	var visit func(pair [2]*graph.Node) string
	visit = func(pair [2]*graph.Node) string {
		a, b := pair[0], pair[1]
		if seen[pair] || owners[a.ID] == nil || a.Op == graph.Piece && b.Op == graph.Piece && a.Is(b.Type) {
			return ""
		}
		seen[pair] = true
		why := obstacle(pair[:], owners)
		for i := 0; why == "" && i < len(a.Args); i++ {
			why = visit([2]*graph.Node{a.Args[i], b.Args[i]})
		}
		return why
	}
	for _, n := range chain[1:] {
		for _, operand := range []int{1, 2} {
			if why := visit([2]*graph.Node{lonePiece(chain[0], operand).Args[1], lonePiece(n, operand).Args[1]}); why != "" {
				return why
			}
		}
	}
	return ""
}

// add finds a place for the mask of the next group.
func (f *family) add(mask *graph.Node, group int) {
	key, walk, value, ok := equality(mask, graph.RowMajor(mask.Shape))
	if !ok {
		key, walk, value = mask, graph.RowMajor(mask.Shape), 1
	}
	for _, c := range f.choices {
		if c.key == key && c.walk.Equal(walk) && c.value+c.values == value && (c.values == 1 || c.group+c.values*c.step == group) {
			c.step = (group - c.group) / c.values
			c.values++
			return
		}
	}
	f.choices = append(f.choices, &choice{key: key, walk: walk, each: walk.Len() / mask.Len(), value: value, values: 1, group: group})
}

// equality reports whether what a walk finds in n is not zero just where some integer key has one value, or has
// it anywhere along further dimensions. It returns the walk over the key, which ends with those.
func equality(n *graph.Node, walk graph.Layout) (key *graph.Node, over graph.Layout, value int, ok bool) {
	switch n, walk = n.Behind(walk); n.Op {
	case graph.Cast:
		return equality(n.Args[0], walk)
	case graph.Lt:
		if value, ok := knownInteger(n.Args[0], walk); ok && value == 0 {
			return equality(n.Args[1], walk)
		}
	case graph.Eq:
		for i, arg := range n.Args {
			if value, ok = knownInteger(arg, walk); ok {
				key, over = n.Args[1-i].Behind(walk)
				return key, over, value, key.DType.IsInt()
			}
		}
	case graph.ReduceMax, graph.Sum:
		whole := graph.RowMajor(n.Args[0].Shape)
		if over, ok = walk.Through(graph.Layout{Shape: n.Shape, Strides: whole.Strides}); ok {
			for d, size := range whole.Shape {
				if n.Axes.Has(d) {
					over.Shape, over.Strides = append(slices.Clip(over.Shape), size), append(over.Strides, whole.Strides[d])
				}
			}
			if over.Len() > 0 && over.Len() <= maxChoices*walk.Len() && len(over.Shape) <= graph.MaxRank {
				return equality(n.Args[0], over)
			}
		}
	}
	return nil, walk, 0, false
}

// maxChoices bounds the keys of one row, all pairs of which are compared.
const maxChoices = 64

// knownInteger returns the number that a walk finds everywhere in n, if the graph says what it is.
func knownInteger(n *graph.Node, walk graph.Layout) (int, bool) {
	source, position, ok := n.OneInteger(walk)
	return position, ok && source.Op == graph.Iota && position < 1<<31
}

// sort adds the split to the new graph, unless it is there.
func (f *family) sort(r *graph.Rewriter) {
	if f.positions != nil {
		return
	}
	none := len(f.selections)
	var groups, positions []*graph.Node
	for _, c := range f.choices {
		group := c.groups(r, none)
		groups = append(groups, r.Reshape(group, group.Len()))
		positions = append(positions, r.Reshape(r.Indices(group.Shape, 0), group.Len()))
	}
	group := r.Concat(0, groups...)
	order := r.Reshape(r.Apply(graph.ArgSort, r.Reshape(group, 1, group.Len())), group.Len())
	f.positions = takeRows(r, r.Concat(0, positions...), order)
	f.counts = r.Narrow(r.Tally(none+1, group, r.Const(group.Type, 1)), 0, 0, none)
	for i := range f.selections {
		f.pieces = append(f.pieces, r.Emit(graph.Node{Op: graph.Piece, Args: []*graph.Node{f.positions, f.counts}, Attr: graph.Attr{Index: i}}))
	}
}

// groups returns the group that each key chooses, or none, with a row for each element of a mask.
func (c *choice) groups(r *graph.Rewriter, none int) *graph.Node {
	shape := []int{c.walk.Len() / c.each, c.each}
	number := func(n int) *graph.Node { return r.Size(shape, n) }
	key := r.Reshape(r.Cast(r.View(r.New(c.key), c.walk), graph.I64), shape...)
	chooses := r.Apply(graph.And, r.Apply(graph.Le, number(c.value), key), r.Apply(graph.Lt, key, number(c.value+c.values)))
	if c.each > 1 { // a row that names a group twice is selected once
		pairs := []int{shape[0], c.each, c.each}
		same := r.Apply(graph.Eq, r.Broadcast(r.Reshape(key, shape[0], c.each, 1), pairs), r.Broadcast(r.Reshape(key, shape[0], 1, c.each), pairs))
		earlier := r.Apply(graph.And, same, r.Apply(graph.Lt, r.Indices(pairs, 2), r.Indices(pairs, 1)))
		chooses = r.Apply(graph.And, chooses, r.Not(r.Reshape(r.Reduce(graph.ReduceMax, earlier, graph.Axis(2)), shape...)))
	}
	group := r.Add(number(c.group), r.Mul(r.Sub(key, number(c.value)), number(c.step)))
	return r.Apply(graph.Where, chooses, group, number(none))
}
