package interp_test

import (
	"bytes"
	"encoding/binary"
	"errors"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/gocompile/gocompile/graph"
	"github.com/gocompile/gocompile/runtime/interp"
)

func parse(t *testing.T, text string) *graph.Graph {
	t.Helper()
	g, err := graph.Parse(text)
	if err != nil {
		t.Fatalf("%v, in\n%s", err, text)
	}
	return g
}

// encode returns the memory that holds the numbers in text.
func encode(t *testing.T, d graph.DType, text string) (memory []byte) {
	t.Helper()
	for word := range strings.FieldsSeq(text) {
		var bits graph.Bits
		if v, err := strconv.ParseInt(word, 10, 64); err == nil && !d.IsFloat() {
			bits = graph.IntBits(d, v)
		} else if v, err := strconv.ParseFloat(word, 64); err == nil {
			bits = graph.FloatBits(d, v)
		} else {
			t.Fatal(err)
		}
		memory = append(memory, binary.LittleEndian.AppendUint64(nil, uint64(bits))[:d.Size()]...)
	}
	return memory
}

// format is the inverse of encode. All NaNs read alike, and the two zeros do not.
func format(d graph.DType, memory []byte) string {
	var words []string
	for element := range slices.Chunk(memory, d.Size()) {
		var word [8]byte
		copy(word[:], element)
		words = append(words, graph.Bits(binary.LittleEndian.Uint64(word[:])).Format(d))
	}
	return strings.Join(words, " ")
}

// check runs a graph in which each input's line ends in "# <elements>", and each output's in what it
// must hold exactly. Inputs are numbered in their order.
func check(t *testing.T, text string) {
	t.Helper()
	var inputTexts, wants, lines []string
	for line := range strings.Lines(text) {
		switch code, numbers, ok := strings.Cut(line, "#"); {
		case ok && strings.Contains(code, "= input"):
			line = code + "index=" + strconv.Itoa(len(inputTexts)) + "\n"
			inputTexts = append(inputTexts, numbers)
		case ok:
			line += "\noutput " + strings.Fields(code)[0] + "\n"
			wants = append(wants, numbers)
		}
		lines = append(lines, line)
	}
	g := parse(t, strings.Join(lines, ""))
	var inputs [][]byte
	for _, n := range g.Nodes {
		if n.Op == graph.Input {
			inputs = append(inputs, encode(t, n.DType, inputTexts[n.Index]))
		}
	}
	outputs, _, err := interp.Run(g, inputs, nil)
	if err != nil {
		t.Fatal(err)
	}
	for i, n := range g.Outputs {
		if got, want := format(n.DType, outputs[i]), format(n.DType, encode(t, n.DType, wants[i])); got != want {
			t.Errorf("%s\ngot  %s\nwant %s", n, got, want)
		}
	}
}

func TestResultsAreFreshMemory(t *testing.T) {
	g := parse(t, `
		%unused = input f32[9]
		%x = input i32[2] index=1
		%s = scalar i32[2] index=1
		%sum = add i32[2] %x %s
		%new = update i32[2] %x %sum strides=[-1] offset=1
		output %x
		output %x
		write 1 %new`)
	x := encode(t, graph.I32, "1 2")
	outputs, writes, err := interp.Run(g, [][]byte{nil, x}, []graph.Bits{0, graph.IntBits(graph.I32, -10)})
	if err != nil {
		t.Fatal(err)
	}
	clear(outputs[0])
	if got := format(graph.I32, bytes.Join([][]byte{x, outputs[1], writes[0]}, nil)); got != "1 2 1 2 -8 -9" {
		t.Errorf("the input, an output and the write hold %s", got)
	}
}

func TestFirstFailedCheckEndsTheRun(t *testing.T) {
	_, _, err := interp.Run(parse(t, `
		%yes = const bool[] value=1
		%no = const bool[] value=0
		%culprit = const i64[] value=-7
		%0 = check %yes %culprit text="holds"
		%1 = check %no %culprit text="first: {}" @"step.go":12
		%2 = check %no %culprit text="second"`), nil, nil)
	failure, ok := errors.AsType[*graph.Failure](err)
	if !ok || failure.Error() != "first: -7" || *failure.Pos != (graph.Pos{File: "step.go", Line: 12}) {
		t.Errorf("got %v", err)
	}
}

func TestRunRefusesWhatItCannotCompute(t *testing.T) {
	for text, want := range map[string]string{
		"%0 = input f32[2]\noutput %0":                       "is given 4 bytes, and takes 8",
		"%0 = input f32[1] index=1\noutput %0":               "is given 0 bytes",
		"%0 = scalar f32[]\noutput %0":                       "is given only 0 scalars",
		"%0 = score f32[]\noutput %0":                        "must lower",
		"%0 = const i64[]\n%1 = check_index %0":              "must lower",
		"%0 = const i64[]\n%1 = uniform f32[] %0\noutput %1": "must lower",
	} {
		if _, _, err := interp.Run(parse(t, text), [][]byte{make([]byte, 4)}, nil); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s, in\n%s", err, want, text)
		}
	}
	g := parse(t, "%0 = const f32[2]\n%1 = neg f32[2] %0\noutput %1")
	g.Nodes[1].Shape = []int{3}
	if _, _, err := interp.Run(g, nil, nil); err == nil {
		t.Error("ran an ill-typed graph")
	}
}
