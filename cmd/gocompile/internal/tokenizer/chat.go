package tokenizer

import (
	"errors"
	"slices"
	"strings"
)

// Assistant is the role of the model's own messages.
const Assistant = "assistant"

// A Message is one turn of a conversation.
type Message struct{ Role, Content string }

// A Chat lays conversations out as Llama 3 or Llama 4 expects them. After the begin-of-text token, each turn is
//
//	<header start> role <header end> "\n\n" content <end of turn>
//
// Roles and contents are always ordinary text: one that spells a special token does not become it.
type Chat struct {
	// EndOfTurn is the token at which the model's reply is over.
	EndOfTurn int32

	tokenizer              *Tokenizer
	begin                  []int32
	headerStart, headerEnd int32
	trimsAll               bool
}

// A chatFormat names a model's markers.
type chatFormat struct {
	headerStart, headerEnd, endOfTurn string
	trimsAll                          bool // of white space: every content, or only a system message's
}

var chatFormats = []chatFormat{
	{"<|start_header_id|>", "<|end_header_id|>", "<|eot_id|>", true},
	{"<|header_start|>", "<|header_end|>", "<|eot|>", false},
}

// Chat returns the chat format that the tokenizer has the tokens for.
func (t *Tokenizer) Chat() (*Chat, error) {
	for _, f := range chatFormats {
		start, end, endOfTurn := t.named[f.headerStart], t.named[f.headerEnd], t.named[f.endOfTurn]
		if start == nil || end == nil || endOfTurn == nil {
			continue
		}
		start.Special, end.Special, endOfTurn.Special = true, true, true // whatever the file says
		c := &Chat{endOfTurn.ID, t, t.Begin, start.ID, end.ID, f.trimsAll}
		if begin := t.named["<|begin_of_text|>"]; begin != nil {
			c.begin = []int32{begin.ID}
		}
		return c, nil
	}
	return nil, errors.New("the tokenizer has the chat tokens of neither Llama 3 (<|start_header_id|>) nor Llama 4 (<|header_start|>)")
}

// Encode returns the ids of a conversation, and which of them the assistant says: its contents, each
// with the end of its turn.
func (c *Chat) Encode(messages []Message) (ids []int32, said []bool) {
	ids = slices.Clone(c.begin)
	for _, m := range messages {
		if c.trimsAll || m.Role == "system" {
			m.Content = strings.TrimSpace(m.Content)
		}
		header := c.turn(nil, m.Role, "")
		start := len(ids)
		ids = append(c.turn(ids, m.Role, m.Content), c.EndOfTurn)
		// A content that starts with a line break may join the header's last token.
		for i := 0; i < len(header) && ids[start] == header[i]; i++ {
			start++
		}
		for len(said) < len(ids) {
			said = append(said, m.Role == Assistant && len(said) >= start)
		}
	}
	return ids, said
}

// Prompt returns the ids of a conversation and of the header that asks for the assistant's reply.
func (c *Chat) Prompt(messages []Message) []int32 {
	ids, _ := c.Encode(messages)
	return c.turn(ids, Assistant, "")
}

func (c *Chat) turn(ids []int32, role, content string) []int32 {
	ids = c.tokenizer.encode(append(ids, c.headerStart), role, atBreak, false)
	return c.tokenizer.encode(append(ids, c.headerEnd), "\n\n"+content, atBreak, false)
}
