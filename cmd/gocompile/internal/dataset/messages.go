package dataset

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/gocompile/gocompile/cmd/gocompile/internal/tokenizer"
)

// roles has the name that Llama gives to each role of a message.
var roles = map[string]string{
	"system": "system", "user": "user", "assistant": tokenizer.Assistant, "tool": "ipython", "ipython": "ipython",
}

// addMessages adds a conversation. Nothing in the messages of its context is trained.
func (b *builder) addMessages(context []tokenizer.Message, key string, list field) error {
	messages, err := parseMessages(key, list)
	if err != nil {
		return err
	}
	t, err := b.Tokenizer()
	if err != nil {
		return err
	}
	chat, err := t.Chat()
	if err != nil {
		return fmt.Errorf("the row has messages, but %w: use prompt and completion", err)
	}
	if b.full() {
		return nil
	}
	// Every message takes more than one token, so the rest would be cut off.
	messages = slices.Concat(context, messages)
	messages = messages[:min(len(messages), b.Seq)]
	for i, m := range messages {
		messages[i].Content = t.Head(m.Content, b.Seq)
	}
	ids, said := chat.Encode(messages)
	given, _ := chat.Encode(messages[:min(len(messages), len(context))])
	clear(said[:len(given)])
	return b.addExample(ids, said)
}

func parseMessages(key string, list field) ([]tokenizer.Message, error) {
	var listed []struct {
		Role, Content field
		ToolCalls     []field `json:"tool_calls"`
	}
	if json.Unmarshal(list, &listed) != nil || len(listed) == 0 {
		return nil, fmt.Errorf(`%s must be a list such as [{"role":"user","content":"..."}], not %.40s`, key, list)
	}
	messages := make([]tokenizer.Message, len(listed))
	for i, m := range listed {
		role, err := m.Role.text("role")
		switch messages[i].Role = roles[strings.ToLower(strings.TrimSpace(role))]; {
		case err != nil:
		case messages[i].Role == "":
			err = fmt.Errorf("role is %.20q, but must be system, user, assistant or tool", role)
		case len(m.ToolCalls) > 0:
			err = errors.New("tool_calls are not supported: write the call in content")
		default:
			messages[i].Content, err = parseContent(m.Content)
		}
		if err != nil {
			return nil, fmt.Errorf("%s[%d].%w", key, i, err)
		}
	}
	return messages, nil
}

// parseContent reads a string, or a list of parts that are all text.
func parseContent(content field) (string, error) {
	var parts []struct {
		Type string
		Text field
	}
	if absent(content) || content[0] != '[' || json.Unmarshal(content, &parts) != nil {
		return content.text("content")
	}
	var joined strings.Builder
	for i, part := range parts {
		if part.Type != "text" {
			return "", fmt.Errorf("content[%d].type is %.20q, but only text can be trained on", i, part.Type)
		}
		text, err := part.Text.text(fmt.Sprintf("content[%d].text", i))
		if err != nil {
			return "", err
		}
		joined.WriteString(text)
	}
	return joined.String(), nil
}
