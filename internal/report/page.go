package report

import (
	"bufio"
	"crypto/sha256"
	_ "embed"
	"encoding/base64"
	"fmt"
	"html/template"
	"io"
	"maps"
	"path"
	"slices"
	"sync"

	"github.com/gocompile/gocompile/graph"
	"github.com/gocompile/gocompile/runtime/units"
)

var (
	//go:embed page.html
	pageHTML string
	//go:embed page.css
	pageCSS string
	//go:embed page.js
	pageJS string
)

var pageTemplate = sync.OnceValue(func() *template.Template {
	return template.Must(template.New("page").Funcs(template.FuncMap{"bytes": units.Bytes, "count": units.Count, "grouped": units.Grouped}).Parse(pageHTML))
})

// page is what the template shows.
type page struct {
	*Document
	Views    []pageGraph
	Unstaged int // graphs that have no view
	Files    []pageFile
	Policy   string
	Style    template.CSS
	Script   template.JS
}

type pageGraph struct{ Label, Data string }

type pageFile struct {
	Path, Name string
	Missing    bool
	Lines      []pageLine
}

type pageLine struct {
	Number int
	Text   string
	Broke  bool
}

// WriteHTML writes one page that needs no other file and no network.
func (d *Document) WriteHTML(w io.Writer) error {
	// The policy has the browser enforce that: it fetches nothing, and runs our script alone.
	hash := sha256.Sum256([]byte(pageJS))
	p := page{
		Document: d, Style: template.CSS(pageCSS), Script: template.JS(pageJS),
		Policy: "default-src 'none'; img-src data:; style-src 'unsafe-inline'; script-src 'sha256-" + base64.StdEncoding.EncodeToString(hash[:]) + "'",
	}
	var places []graph.Pos
	for _, b := range d.Breaks {
		places = append(places, graph.Pos{File: b.File, Line: b.Line})
	}
	for _, f := range d.Failures {
		places = append(places, graph.Pos{File: f.File, Line: f.Line})
	}
	for _, e := range d.entries {
		if e.stages == nil {
			p.Unstaged++
			continue
		}
		packed := e.pack()
		if packed.err != nil {
			return packed.err
		}
		p.Views, places = append(p.Views, pageGraph{e.label(), packed.data}), append(places, packed.places...)
	}
	p.Files = d.filesOf(places)

	buffered := bufio.NewWriter(w)
	if err := pageTemplate().Execute(buffered, p); err != nil {
		return err
	}
	return buffered.Flush()
}

func (e entry) label() string {
	label := fmt.Sprint("graph ", e.number)
	if e.start.File != "" {
		label += " at " + Place{File: e.start.File, Line: e.start.Line}.Short()
	}
	label += fmt.Sprintf(" · %s · %s · %s", units.Count(len(e.launches), "launch"), units.Bytes(e.peakBytes), units.Count(e.runs, "run"))
	if e.plans > 1 {
		label += fmt.Sprintf(" · the largest of %d plans", e.plans)
	}
	return label
}

// filesOf returns the files that places are in, in order of first mention. One that cannot be read has
// only the numbers of those lines, so that links still have somewhere to lead.
func (d *Document) filesOf(places []graph.Pos) []pageFile {
	var files []pageFile
	mentioned := map[string]map[int]bool{}
	for _, pos := range places {
		if pos.File == "" {
			continue
		}
		if mentioned[pos.File] == nil {
			mentioned[pos.File] = map[int]bool{}
			files = append(files, pageFile{Path: pos.File, Name: path.Base(pos.File)})
		}
		mentioned[pos.File][pos.Line] = true
	}
	broke := map[graph.Pos]bool{}
	for _, b := range d.Breaks {
		broke[graph.Pos{File: b.File, Line: b.Line}] = true
	}
	for i := range files {
		f := &files[i]
		add := func(number int, text string) {
			f.Lines = append(f.Lines, pageLine{number, text, broke[graph.Pos{File: f.Path, Line: number}]})
		}
		lines := sources{}.lines(f.Path)
		for n, text := range lines {
			add(n+1, text)
		}
		for _, number := range slices.Sorted(maps.Keys(mentioned[f.Path])) {
			if number > len(lines) {
				add(number, "")
			}
		}
		f.Missing = lines == nil
	}
	return files
}
