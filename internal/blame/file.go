package blame

import (
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/gocompile/gocompile/graph"
	"github.com/gocompile/gocompile/internal/approx"
)

// A case's file is its graph in text form, and the rest in comments, so that graph.Parse reads it too:
//
//	%0 = input f32[2]
//	%1 = exp f32[2] %0 @"step.go":12
//	output %1
//	#: settings {"Scalars":[],"Off":null,"Tolerances":null}
//	#: input 0 AACAPwAAAEA=
//
// An input is its little-endian bytes in base64, over as many lines as it takes.
const (
	settingsPrefix = "#: settings "
	inputPrefix    = "#: input "
	bytesPerLine   = 72
)

type settings struct {
	Scalars    []graph.Bits
	Off        []string
	Tolerances approx.Tolerances
}

// Save writes the case, under a comment, to a new file in the temporary folder, and returns its name.
func (c Case) Save(comment string) (string, error) {
	var s strings.Builder
	fmt.Fprintf(&s, "# %s\n\n%s\n", strings.ReplaceAll(comment, "\n", "\n# "), c.Graph)
	encoded, err := json.Marshal(settings{c.Scalars, c.Passes.Off, c.Tolerances})
	if err != nil {
		return "", err
	}
	fmt.Fprintf(&s, "%s%s\n", settingsPrefix, encoded)
	for _, index := range slices.Sorted(maps.Keys(c.Inputs)) {
		for chunk := range slices.Chunk(c.Inputs[index].Data, bytesPerLine) {
			fmt.Fprintf(&s, "%s%d %s\n", inputPrefix, index, base64.StdEncoding.EncodeToString(chunk))
		}
	}
	file, err := os.CreateTemp("", "gocompile-*.graph")
	if err != nil {
		return "", err
	}
	_, err = file.WriteString(s.String())
	return file.Name(), errors.Join(err, file.Close())
}

// Load reads a file that [Case.Save] wrote.
func Load(path string) (Case, error) {
	text, err := os.ReadFile(path)
	if err != nil {
		return Case{}, err
	}
	c, err := parse(string(text))
	if err != nil {
		return Case{}, fmt.Errorf("%s: %w", path, err)
	}
	return c, nil
}

func parse(text string) (Case, error) {
	g, err := graph.Parse(text)
	if err != nil {
		return Case{}, err
	}
	if len(rootsOf(g)) == 0 {
		return Case{}, errors.New("the graph computes nothing")
	}
	var s settings
	data := map[int][]byte{}
	for i, line := range strings.Split(text, "\n") {
		if rest, ok := strings.CutPrefix(line, settingsPrefix); ok {
			err = json.Unmarshal([]byte(rest), &s)
		} else if rest, ok := strings.CutPrefix(line, inputPrefix); ok {
			var index int
			var chunk []byte
			if _, err = fmt.Sscan(rest, &index, &chunk); err == nil {
				data[index], err = base64.StdEncoding.AppendDecode(data[index], chunk)
			}
		}
		if err != nil {
			return Case{}, fmt.Errorf("line %d: %w", i+1, err)
		}
	}
	c := Case{Graph: g, Inputs: map[int]approx.Array{}, Scalars: s.Scalars, Tolerances: s.Tolerances}
	c.Passes.Off = s.Off
	for _, n := range g.Nodes {
		if n.Op != graph.Input {
			continue
		}
		if len(data[n.Index]) != n.Bytes() {
			return Case{}, fmt.Errorf("input %d has %d bytes, and takes %d", n.Index, len(data[n.Index]), n.Bytes())
		}
		c.Inputs[n.Index] = approx.Array{Type: n.Type, Data: data[n.Index]}
	}
	return c, nil
}
