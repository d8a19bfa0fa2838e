package graph_test

import (
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/gocompile/gocompile/graph"
)

// printed has every part of the text form.
const printed = `%0 = input f32[4,8]
%1 = view f32[8,4] %0 strides=[-1,8] offset=7 region=2
%2 = sum f32[1,1] %1 axes=[0,1] region=-2 @"a dir/x=y:#1.go":12
%3 = const f32[] value=-Inf
%4 = const f32[0,3] value=NaN
%5 = const f32[] value=-0
%6 = const f32[] value=1e-45
%7 = const i64[] value=-9223372036854775808
%8 = const i32[2] value=-1
%9 = const bool[] value=1
%10 = scalar f32[] index=3
%11 = check %9 %7 text="a \"quote\", # and {}\n {"
%12 = variable f32[4,8] %0 index=-100
%13 = call %0 @"step.go":3 {
  %0 = input f32[32]
  %1 = call %0 {
    %0 = input f32[2,16]
    output %0
  }
  %2 = result f32[2,16] %1
  output %0
  output %2
}
%14 = result f32[2,16] %13 index=1
output %2
output %14
write 0 %1
`

func parse(t *testing.T, text string) *graph.Graph {
	t.Helper()
	g, err := graph.Parse(text)
	if err != nil {
		t.Fatalf("%v, in\n%s", err, text)
	}
	return g
}

func TestParseInvertsString(t *testing.T) {
	for _, text := range []string{"", printed} {
		if got := parse(t, text).String(); got != text {
			t.Errorf("got\n%s\nwant\n%s", got, text)
		}
	}
}

func TestParseTakesNamesAndComments(t *testing.T) {
	g := parse(t, `
		# doubles its input

		%x = input f32[2]  # "the only one
		%7 = add f32[2] %x %x#twice
		output %7`)
	if got, want := g.String(), "%0 = input f32[2]\n%1 = add f32[2] %0 %0\noutput %1\n"; got != want {
		t.Errorf("got\n%s\nwant\n%s", got, want)
	}
}

// wantFault checks that the text is refused on the line that has the comment "# want <message>".
func wantFault(t *testing.T, text string) {
	t.Helper()
	before, after, _ := strings.Cut(text, "# want ")
	message, _, _ := strings.Cut(after, "\n")
	line := "line " + strconv.Itoa(1+strings.Count(before, "\n")) + ": "
	_, err := graph.Parse(text)
	if err == nil || !strings.HasPrefix(err.Error(), line) || !strings.Contains(err.Error(), message) {
		t.Errorf("got %v, want %s%s, in\n%s", err, line, message, text)
	}
}

func TestParseNamesTheLineAtFault(t *testing.T) {
	for _, text := range []string{
		"%1 = frobnicate f32[2] # want unknown operation",
		"%0 = neg f32[2] %0 # want %0 is defined twice",
		"%1 = neg f32[2] %1 # want %1 is not defined",
		"%1 = neg f24[2] %0 # want is not a type",
		"%1 = neg f32[2 %0 # want is not a list",
		"%1 = neg f32[2,] %0 # want is not an integer",
		"%1 = neg f32[2] %0 f32[2] # want unexpected",
		"%1 = neg f32[2] %0 colour=1 # want unknown attribute",
		"%1 = neg f32[2] %0 @here # want is not a position",
		"%1 = neg f32[2] %0 text=bare # want is not a quoted string",
		`%1 = neg f32[2] %0 text="open # want is not a quoted string`,
		"%1 = sum f32[1] %0 axes=[-1] # want no tensor has the axis",
		"%1 = const i32[] value=2147483648 # want is not a value of i32",
		"%1 = const bool[] value=2 # want is not a value of bool",
		"%1 = const f32[] value=1e39 # want is not a value of f32",
		"output %9 # want %9 is not defined",
		"output # want is not a node, an output or a write",
		"write x %0 # want is not an integer",
		"} # want is not a node, an output or a write",
		"%1 = call { # want never closed",
		"%1 = call {\noutput %0 # want %0 is not defined\n}",
		"%1 = call {\n%0 = const f32[]\n%1 = neg i32[] %0 # want should be f32[]\n}",
		"%1 = call f32[2] { # want should be none[]\n}",
	} {
		wantFault(t, "%0 = input f32[2]\n\n"+text+"\n%last = const f32[2]\n")
	}
}

func TestParseSurvivesMistakes(t *testing.T) {
	words := strings.SplitAfter(printed, " ")
	pool := words
	for _, op := range graph.Ops(nil) {
		pool = append(pool, op.String()+" ")
	}
	r := rand.New(rand.NewPCG(1, 1))
	for range 1000 {
		changed := slices.Clone(words)
		changed[r.IntN(len(changed))] = pool[r.IntN(len(pool))]
		if g, err := graph.Parse(strings.Join(changed, "")); err == nil {
			parse(t, g.String())
		}
	}
}
