package dataset

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"github.com/gocompile/gocompile/cmd/gocompile/internal/chat"
)

// roles has the name that templates know for each role of a message, ShareGPT's among them.
var roles = map[string]string{
	"system": "system", "developer": "developer", "user": "user", "human": "user",
	"assistant": chat.Assistant, "gpt": chat.Assistant, "chatgpt": chat.Assistant, "model": chat.Assistant, "function_call": chat.Assistant,
	"tool": "tool", "function": "tool", "observation": "tool", "ipython": "ipython",
}

func parseMessages(key string, list field) ([]chat.Message, error) {
	items, err := objects(key, list)
	if err != nil || len(items) == 0 {
		return nil, fmt.Errorf(`%s must be a list such as [{"role":"user","content":"..."}], not %.40s`, key, list)
	}
	messages := make([]chat.Message, len(items))
	for i, item := range items {
		var o object
		if err = json.Unmarshal(item, &o); err == nil {
			messages[i], err = parseMessage(o)
		}
		if err != nil {
			return nil, fmt.Errorf("%s[%d].%w", key, i, err)
		}
	}
	return messages, nil
}

// parseMessage takes the keys that it knows out of o, and leaves the others to the template.
func parseMessage(o object) (m chat.Message, err error) {
	roleKey, roleField, badRole := o.take("role", "from")
	contentKey, content, badContent := o.take("content", "value")
	callsKey, calls, badCalls := o.take("tool_calls", "function_call")
	role, err := roleField.text(roleKey)
	if err := cmp.Or(badRole, badContent, badCalls, err); err != nil {
		return m, err
	}
	role = strings.ToLower(strings.TrimSpace(role))
	if m.Role = roles[role]; m.Role == "" {
		return m, fmt.Errorf("%s is %.20q, but must be system, user, assistant or tool", roleKey, role)
	}
	if m.Trained, err = parseWeight(o, m.Role); err != nil {
		return m, err
	}
	if role == "function_call" && calls.blank() {
		callsKey, calls, content = contentKey, content, field(`""`)
	}
	m.Fields = map[string]json.RawMessage{}
	for key, value := range o {
		if !absent(value) {
			m.Fields[key] = json.RawMessage(value)
		}
	}
	if !calls.blank() {
		if m.Fields["tool_calls"], err = parseCalls(callsKey, calls); err != nil || absent(content) {
			m.Fields["content"] = json.RawMessage("null")
			return m, err
		}
	}
	m.Content, err = parseContent(contentKey, content)
	return m, err
}

// parseWeight reports whether a message is trained.
func parseWeight(o object, role string) (trained bool, err error) {
	key, weight, err := o.take("weight", "train", "training", "loss", "loss_mask", "masked")
	if absent(weight) || err != nil {
		return role == chat.Assistant, err
	}
	trained, ok := weight.truth()
	switch trained = trained != (key == "masked"); {
	case !ok:
		return false, fmt.Errorf("%s is %.20s, but must be 0 or 1", key, weight)
	case trained && role != chat.Assistant:
		return false, fmt.Errorf("%s is %.20s, but only the assistant's messages can be trained", key, weight)
	}
	return trained, nil
}

func parseCalls(key string, list field) (json.RawMessage, error) {
	calls, err := objects(key, list)
	if err != nil {
		return nil, err
	}
	asTools(calls)
	for _, call := range calls {
		var named struct{ Function struct{ Name string } }
		if json.Unmarshal(call, &named) != nil || named.Function.Name == "" {
			return nil, errors.New(key + " has a call with no function's name")
		}
	}
	return json.Marshal(calls)
}

// parseContent reads a string, or a list of parts that are all text.
func parseContent(key string, content field) (string, error) {
	var parts []object
	if !content.isList() || json.Unmarshal(content, &parts) != nil {
		return content.text(key)
	}
	var joined strings.Builder
	for i, part := range parts {
		_, kind, badKind := part.take("type")
		_, value, badValue := part.take("text")
		if string(kind) != `"text"` {
			return "", fmt.Errorf("%s[%d].type is %.20s, but only text can be trained on", key, i, cmp.Or(string(kind), "missing"))
		}
		text, err := value.text(fmt.Sprintf("%s[%d].text", key, i))
		if err := cmp.Or(badKind, badValue, err); err != nil {
			return "", err
		}
		joined.WriteString(text)
	}
	return joined.String(), nil
}
