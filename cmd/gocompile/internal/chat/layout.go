package chat

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/ardanlabs/jinja"
	"github.com/ncruces/go-strftime"

	"github.com/gocompile/gocompile/cmd/gocompile/internal/tokenizer"
)

// A layout is the worker's state: the compiled templates, and what it has found out about them.
type layout struct{ plain, withTools *program }

// A program is one compiled template.
type program struct {
	source   string
	compiled *jinja.Template
	globals  map[string]jinja.Value
	special  []string
	guard    *strings.Replacer

	// header starts the assistant's turn, and the model is given it. Then comes any lead, and at last one of ends.
	header, lead string
	ends         []string
	// Which forms of a tool call's arguments come out as JSON.
	takesStrings, takesObjects bool
	// takesNull says that a message with tool calls may have a null content. If not, it gets an empty one.
	takesNull bool
	// heeded has the parts of a conversation that were seen to change its text.
	heeded map[string]bool
	words  map[string]bool // the answers of knows
}

func newLayout(s setup) (l *layout, err error) {
	l = new(layout)
	if l.plain, err = newProgram(s.Template.Source, s); err == nil && s.Template.ToolSource != "" {
		l.withTools, err = newProgram(s.Template.ToolSource, s)
	}
	return l, err
}

func newProgram(source string, s setup) (*program, error) {
	if len(source) > maxSourceBytes {
		return nil, fmt.Errorf("has more than %d bytes", maxSourceBytes)
	}
	p := &program{
		source: source, globals: ownFunctions(), special: s.Special, guard: tokenizer.NewGuard(s.Special),
		heeded: map[string]bool{}, words: map[string]bool{},
	}
	source, texts, err := rewrite(source)
	if p.globals["__text"] = jinja.NewList(texts); err == nil {
		p.compiled, err = jinja.Compile(source)
	}
	if err != nil {
		return nil, fmt.Errorf("cannot be read: %w", err)
	}
	p.globals["tools"], p.globals["documents"] = jinja.None(), jinja.None()
	for role, spelling := range s.Roles {
		p.globals[role] = jinja.NewString(spelling)
	}
	p.globals["strftime_now"] = jinja.NewCallable("strftime_now", func(args []jinja.Value, _ map[string]jinja.Value) (jinja.Value, error) {
		return jinja.NewString(strftime.Format(args[0].AsString(), s.Template.now())), nil
	})
	p.probe()
	return p, nil
}

func (l *layout) answer(r request) (reply, error) {
	p := l.plain
	if r.Conversation.Variables["tools"] != nil {
		p = cmp.Or(l.withTools, p)
	}
	text, err := p.render(r.Conversation, r.Prompt, nil)
	if err == nil {
		err = p.checkHeeded(r.Conversation, r.Prompt, text)
	}
	if err != nil || r.Prompt {
		return reply{Text: text}, err
	}
	said, err := p.said(r.Conversation, text)
	return reply{Text: text, Said: said}, err
}

// render runs the template. It writes the marks of an owners, unless that is nil.
func (p *program) render(c Conversation, prompt bool, o *owners) (string, error) {
	variables, err := p.variables(c) // afresh, since a template can change them
	if err != nil {
		return "", err
	}
	variables["add_generation_prompt"] = jinja.NewBool(prompt)
	o.install(variables)
	text, err := p.compiled.RenderValues(variables)
	if err != nil {
		return "", fmt.Errorf("fails: %w", err)
	}
	return text, nil
}

// probe runs the template on small conversations. One that it refuses shows nothing, which is no error.
func (p *program) probe() {
	const answer = "ProbedAnswer"
	question, said := Message{Role: "user", Content: "Question"}, Message{Role: Assistant, Content: answer}
	start := []Message{question}
	if _, err := p.render(Conversation{Messages: start}, true, nil); err != nil {
		start = []Message{{Role: "system", Content: "Rules"}, question}
	}
	after := func(more ...Message) Conversation { return Conversation{Messages: slices.Concat(start, more)} }
	run := func(c Conversation, prompt bool) string {
		text, _ := p.render(c, prompt, nil)
		return text
	}

	asked, whole := run(after(), true), run(after(said), false)
	p.header = strings.TrimLeft(asked[commonPrefix(asked, run(after(), false)):], space)
	if turns := p.turns(after(said), whole); len(turns[len(start)]) > 0 {
		// A template that ignores add_generation_prompt may have a header all the same.
		own, _, _ := strings.Cut(strings.TrimLeft(whole[turns[len(start)][0].Start:], space), answer)
		if commonPrefix(own, p.header) == 0 {
			p.header = own
		}
	}
	for _, text := range []string{whole, run(after(said, question), false)} {
		_, rest, _ := strings.Cut(text, answer)
		if end := p.specialAt(strings.TrimLeft(rest, space)); end != "" && p.ends == nil {
			p.ends = []string{end}
		}
	}
	if lead, _, _ := strings.Cut(whole[commonPrefix(whole, asked):], answer); strings.HasPrefix(whole, asked) && p.specialEnding(lead) != "" {
		p.lead = lead
	}

	p.takesStrings, p.takesObjects = true, true // so that each probe's arguments stay as they are
	calling := func(arguments string) Conversation {
		call := `[{"id":"probedcal","type":"function","function":{"name":"probe","arguments":` + arguments + `}}]`
		return after(Message{Role: Assistant, Trained: true, Fields: fields{"tool_calls": []byte(call), "content": []byte("null")}})
	}
	ofEmpty := run(calling(`{}`), false)
	p.takesNull = true
	ofNull := run(calling(`{}`), false)
	p.takesNull = ofNull != "" && strings.Count(ofNull, "None") <= strings.Count(ofEmpty, "None")
	ofString, ofObject := run(calling(`"{\"probed\":1}"`), false), run(calling(`{"probed":1}`), false)
	p.takesStrings = strings.Contains(ofString, `{"probed":1}`)
	p.takesObjects = !p.takesStrings || strings.Contains(ofObject, "probed") && !strings.Contains(ofObject, "{'probed'")

	call := calling(`{"probed":1}`)
	if text := run(call, false); strings.Contains(text, "probed") {
		if spans, err := p.said(call, text); err == nil {
			p.ends = append(p.ends, p.specialEnding(text[:spans[len(spans)-1].End]))
		}
	}
}

// checkHeeded refuses a conversation with a part that the template drops. Each kind of part is tried until it
// has once been seen to count.
func (p *program) checkHeeded(c Conversation, prompt bool, text string) error {
	try := func(kind, part string, change func(*Conversation)) error {
		if p.heeded[kind] {
			return nil
		}
		changed := Conversation{slices.Clone(c.Messages), maps.Clone(c.Variables)}
		change(&changed)
		if other, err := p.render(changed, prompt, nil); err == nil && other == text {
			return fmt.Errorf("leaves out %s: remove it, or give a --chat-template that has it", part)
		}
		p.heeded[kind] = true
		return nil
	}
	var err error
	for _, name := range []string{"tools", "documents"} {
		if c.Variables[name] != nil {
			err = cmp.Or(err, try(name, name, func(c *Conversation) { delete(c.Variables, name) }))
		}
	}
	for i, m := range c.Messages {
		if m.Fields["tool_calls"] != nil {
			err = cmp.Or(err, try("tool_calls", "tool_calls (or function_call)", func(c *Conversation) {
				c.Messages[i].Fields = maps.Clone(m.Fields)
				delete(c.Messages[i].Fields, "tool_calls")
			}))
		} else if m.Content != "" {
			kind := m.Role + " message"
			if i > 0 && m.Role == "system" {
				kind += " that is not the first"
			}
			err = cmp.Or(err, try(kind, "a "+kind, func(c *Conversation) { c.Messages[i].Content += "?" }))
		}
	}
	return err
}
