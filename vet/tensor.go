package vet

import (
	"slices"
	"strings"
)

// This file says what package tensor's operations do to the walk. One that it does not name computes
// a new tensor.

var (
	reads = []string{"Item", "Ints", "ToSlice", "String"}

	// dataSized read an operand to size their result. Each maps to that operand, the receiver being 0.
	dataSized = map[string]int{"NumClasses": 0, "RepeatBy": 1}
	// masks give a piece if the call has computed that operand.
	masks = map[string]int{"Nonzero": 0, "MaskedSelect": 1}

	// hostData are inputs of the graph, not a part of it.
	hostData = []string{"FromSlice", "Scalar", "ShapeOnly"}

	// views share their operand's storage, or are their operand.
	views = strings.Fields(`Chunk Contiguous Detach Expand Flatten Freeze Keep MoveDim Narrow Permute
		RequireGrad Reshape Select Split SplitEvery SplitInto Squeeze SqueezeAll T Transpose Unbind Unsqueeze`)
)

func writes(name string) bool {
	return strings.HasSuffix(name, "InPlace") || name == "CopyFrom" || name == "Fill"
}

// tensorOperation stands in for a function of package tensor, or a method with its receiver first.
func (w *walker) tensorOperation(name string, args []values) values {
	var operand values
	if len(args) > 0 {
		operand = args[0]
	}
	if at, ok := dataSized[name]; ok && at < len(args) {
		w.read(args[at], sizeOf(name))
	}
	at, selects := masks[name]
	switch {
	case slices.Contains(reads, name):
		w.read(operand, readOf(name))
		return values{{}}
	case name == "Shape" || name == "Len" || name == "Dim":
		if w.recording() && len(operand.only(piece)) > 0 && (name != "Dim" || isZero(args[len(args)-1])) {
			w.found(rowsOf(name))
		}
		return values{{}}
	case name == "NoGrad" || name == "Checkpoint":
		return w.callBack(args)
	case slices.Contains(hostData, name):
		return heldIn(w.newOrigin())
	case w.recording() && (name == "SplitBy" || selects && at < len(args) && slices.ContainsFunc(args[at], w.isPending)):
		return values{{kind: piece, origin: w.call.origin}}
	case name == "RequireGrad" && !w.recording():
		return heldIn(outsideState) // a weight, however it was made
	case slices.Contains(views, name):
		return operand
	case writes(name):
		w.write(operand)
		return operand
	case len(operand.only(piece)) > 0:
		return operand.only(piece) // or else the operation has itself needed the rows
	}
	// Attention calls its mask and its score function as it is recorded.
	w.callBack(args)
	return w.unseen()
}

func isZero(vs values) bool {
	text, known := vs.text(literal)
	return known && text == "0"
}

func (w *walker) write(target values) {
	if !w.recording() {
		return
	}
	for _, v := range target.only(held) {
		w.call.written[v.origin] = true
	}
	if len(target) == 0 {
		// The walk lost track of it, as it may of an optimizer's weights.
		w.call.written[outsideState] = true
	}
}

// read reports a break if the present call may have computed or written the tensor.
func (w *walker) read(tensor values, c cause) {
	if w.recording() && slices.ContainsFunc(tensor, w.isPending) {
		w.found(c)
	}
}

func (w *walker) isPending(v value) bool {
	switch v.kind {
	case held:
		return w.call.written[v.origin]
	case computed, piece:
		return v.origin == w.call.origin
	}
	return false
}

func (w *walker) found(c cause) { w.report(finding{c, slices.Clone(w.stack), w.call.start}) }
