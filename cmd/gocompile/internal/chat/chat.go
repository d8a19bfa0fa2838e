// Package chat lays conversations out in a model's own Jinja template, as transformers does, and finds
// what the assistant says in them.
//
// A template is a program from a download, and its library can neither be interrupted nor limited. So it runs
// in a worker, a second process of this program, which ends if it passes its bounds.
package chat

import (
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/gocompile/gocompile/cmd/gocompile/internal/tokenizer"
)

// Assistant is the role of the model's own messages.
const Assistant = "assistant"

// A Conversation is what a template is given.
type Conversation struct {
	Messages []Message
	// Variables are the template's others, such as tools and enable_thinking.
	Variables map[string]json.RawMessage
}

// A Message is one turn.
type Message struct {
	Role, Content string
	// Fields are its other keys, such as tool_calls. A content here, which is null, stands in place of Content.
	Fields  map[string]json.RawMessage
	Trained bool
}

// A Chat is a template that is ready to run. Only one goroutine at a time may use it.
type Chat struct {
	// Ends are the tokens with which the template ends the assistant's answer and its call of a tool, if it has any.
	Ends []int32
	// Lead is what the assistant says before its answer proper, if that has special tokens, as a channel's name does.
	Lead string

	source    string
	tokenizer *tokenizer.Tokenizer
	worker    *worker
}

// Some tokenizers do not mark the tokens between turns as special.
var turnMarker = regexp.MustCompile(`^<[|｜].+[|｜]>$`)

// Open starts a template. Close it when done.
func Open(template Template, t *tokenizer.Tokenizer) (*Chat, error) {
	special, ordinary := t.Added()
	source := template.Source + "\n" + template.ToolSource
	for _, spelling := range ordinary {
		if turnMarker.MatchString(spelling) && strings.Contains(source, spelling) {
			special = append(special, spelling)
		}
	}
	w, probed, err := startWorker(setup{template, special, t.Roles})
	if err != nil {
		return nil, fmt.Errorf("%s: %w", template.Origin, err)
	}
	c := &Chat{Lead: probed.Text, source: source, tokenizer: t, worker: w}
	for _, end := range probed.Ends {
		if id, ok := t.ID(end); ok && !slices.Contains(c.Ends, id) {
			c.Ends = append(c.Ends, id)
		}
	}
	return c, nil
}

// Mentions reports whether the template has a name anywhere. If not, a variable of that name changes nothing.
func (c *Chat) Mentions(name string) bool {
	found, _ := regexp.MatchString(`\b`+regexp.QuoteMeta(name)+`\b`, c.source) // a name that is not UTF-8 is not found
	return found
}

// Close ends the worker.
func (c *Chat) Close() { c.worker.stop() }

// Encode returns the ids of a conversation, and which of them its trained messages say, each with the end of
// its turn. It may leave out those past the first limit. What spells a special token in the conversation stays text.
func (c *Chat) Encode(conversation Conversation, limit int) (ids []int32, said []bool, err error) {
	r, err := c.worker.ask(request{Conversation: conversation})
	if err != nil {
		return nil, nil, err
	}
	// A guard makes one byte into four at the most.
	ids, said = c.tokenizer.EncodeGuarded(c.tokenizer.Head(r.Text, 4*limit), r.Said)
	return ids, said, nil
}

// Prompt returns the ids of a conversation and of what asks for the assistant's answer.
func (c *Chat) Prompt(conversation Conversation) ([]int32, error) {
	r, err := c.worker.ask(request{Conversation: conversation, Prompt: true})
	ids, _ := c.tokenizer.EncodeGuarded(r.Text, nil)
	return ids, err
}

// now is the time that strftime_now gives.
func (t Template) now() time.Time { return time.Unix(t.Now, 0).UTC() }
