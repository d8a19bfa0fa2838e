package chat

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/ardanlabs/jinja"

	"github.com/gocompile/gocompile/cmd/gocompile/internal/tokenizer"
)

// This file turns a conversation into a template's values, in the spelling that the template knows.

type fields = map[string]json.RawMessage

// reasoningKeys are the names under which data and templates have a message's reasoning.
var reasoningKeys = []string{"reasoning_content", "thinking", "reasoning"}

func (p *program) variables(c Conversation) (map[string]jinja.Value, error) {
	variables := maps.Clone(p.globals)
	for name, data := range c.Variables {
		variables[name] = decode(data, p.guard)
	}
	messages := make([]jinja.Value, len(c.Messages))
	for i, m := range c.Messages {
		if m.Role == "ipython" && !p.knows(m.Role) {
			m.Role = "tool"
		}
		messages[i] = jinja.NewDict()
		message := messages[i].AsDict()
		message.Set("role", jinja.NewString(m.Role))
		message.Set("content", jinja.NewString(p.guard.Replace(m.Content)))
		for _, key := range slices.Sorted(maps.Keys(m.Fields)) {
			value := decode(m.Fields[key], p.guard)
			switch {
			case key == "content" && !p.takesNull:
				continue
			case key == "tool_calls":
				p.spellArguments(value)
			case slices.Contains(reasoningKeys, key) && !p.knows(key):
				known := slices.IndexFunc(reasoningKeys, p.knows)
				if known < 0 {
					return nil, fmt.Errorf("leaves out %s: remove it, or give a --chat-template that has it", key)
				}
				if key = reasoningKeys[known]; m.Fields[key] != nil {
					continue
				}
			}
			message.Set(key, value)
		}
	}
	variables["messages"] = jinja.NewList(messages)
	return variables, nil
}

// knows reports whether the template has a word as a string or an attribute.
func (p *program) knows(word string) bool {
	known, seen := p.words[word]
	if !seen {
		known = regexp.MustCompile(`\w\.` + word + `\b|['"]` + word + `['"]`).MatchString(p.source)
		p.words[word] = known
	}
	return known
}

// spellArguments gives each call's arguments as an object or as a string of JSON, if the template takes only that.
func (p *program) spellArguments(calls jinja.Value) {
	for _, call := range calls.AsList().Items {
		if function := call.AsDict().Data["function"]; function.IsDict() {
			call = function
		}
		switch arguments := call.AsDict().Data["arguments"]; {
		case arguments.IsString() && !p.takesStrings && json.Valid([]byte(arguments.AsString())):
			call.AsDict().Set("arguments", decode([]byte(tokenizer.Unguard(arguments.AsString())), p.guard))
		case arguments.IsDict() && !p.takesObjects:
			text, _ := toJSON([]jinja.Value{arguments}, nil) // it came from JSON
			call.AsDict().Set("arguments", text)
		}
	}
}

// decode reads valid JSON. It keeps the order of keys, and guards every string.
func decode(data []byte, guard *strings.Replacer) jinja.Value {
	tokens := json.NewDecoder(bytes.NewReader(data))
	tokens.UseNumber()
	var next func() jinja.Value
	next = func() (value jinja.Value) {
		token, err := tokens.Token()
		if err != nil {
			panic(err)
		}
		if text, ok := token.(string); ok {
			return jinja.NewString(guard.Replace(text))
		}
		switch token {
		case json.Delim('['):
			for value = jinja.NewList(nil); tokens.More(); {
				value.AsList().Append(next())
			}
		case json.Delim('{'):
			for value = jinja.NewDict(); tokens.More(); {
				value.AsDict().Set(next().AsString(), next())
			}
		default:
			return jinja.FromGoValue(token)
		}
		_, _ = tokens.Token() // the closing bracket
		return value
	}
	return next()
}
