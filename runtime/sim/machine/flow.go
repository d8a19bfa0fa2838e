package machine

// When a warp diverges, the lanes at the instruction of lowest rank run first, and lanes that meet go on
// together. Ranks follow the control flow, whatever the order of the text: an instruction comes after
// all that lead to it, but for a loop's back edge, and a loop comes whole before its exits. So lanes
// meet at the first place that they can, which is no later than the post-dominator of their branch.

// rank orders the code by its strongly connected components, and each loop likewise without its head.
func rank(code []instruction) {
	r := ranker{code: code, number: make([]int, len(code)), next: len(code)}
	r.visit(0)
}

// ranker is Bourdoncle's algorithm for a weak topological order, which gives ranks from last to first.
type ranker struct {
	code    []instruction
	number  []int // in the depth-first search: zero if unvisited
	stack   []int
	visited int
	next    int
}

// visit returns the lowest number on the stack that can be reached from pc.
func (r *ranker) visit(pc int) int {
	const ranked = 1 << 62
	depth := len(r.stack)
	r.visited++
	r.stack, r.number[pc] = append(r.stack, pc), r.visited
	head, loop := r.number[pc], false
	for _, to := range r.successors(pc) {
		low := r.number[to]
		if low == 0 {
			low = r.visit(to)
		}
		if low <= head {
			head, loop = low, true
		}
	}
	if head != r.number[pc] {
		return head
	}
	for _, member := range r.stack[depth+1:] {
		r.number[member] = 0
	}
	r.stack, r.number[pc] = r.stack[:depth], ranked
	for _, to := range r.successors(pc) {
		if loop && r.number[to] == 0 {
			r.visit(to)
		}
	}
	r.next--
	r.code[pc].rank = r.next
	return head
}

func (r *ranker) successors(pc int) []int {
	in := &r.code[pc]
	both := []int{pc + 1, in.target}
	switch {
	case in.action != nil || in.target == exited && in.guard != nil:
		return both[:1]
	case in.target == exited:
		return nil
	case in.guard == nil:
		return both[1:]
	}
	return both
}

// exited is the target of a branch that ends its threads.
const exited = -1

func branch(d *decoder) action { //nolint:unparam // the table of instructions fixes the signature
	d.has("uni")
	label := d.scope.lookup(d.peek().Name)
	if label == nil || label.space != codeSpace {
		d.fail("%q is not a label", d.peek().Name)
	}
	d.next()
	d.target = int(label.address)
	return nil
}

func exit(d *decoder) action { //nolint:unparam // the table of instructions fixes the signature
	d.target = exited
	return nil
}

func ret(d *decoder) action { //nolint:unparam // the table of instructions fixes the signature
	d.has("uni")
	if d.target = exited; d.scope.lookup(returnLabel) != nil {
		d.target = int(d.scope.lookup(returnLabel).address)
	}
	return nil
}

func trap(*decoder) action {
	return func(w *warp, mask uint32) { w.fail(first(mask), "the kernel trapped") }
}
