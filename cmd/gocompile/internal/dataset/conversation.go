package dataset

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"github.com/gocompile/gocompile/cmd/gocompile/internal/chat"
	"github.com/gocompile/gocompile/cmd/gocompile/internal/tokenizer"
)

// This file has the forms that are laid out in the model's chat template.

// templateSwitches are variables of a template that a record may have as keys of its own.
var templateSwitches = []string{"enable_thinking", "reasoning_effort"}

func (b *builder) addMessages(r record) error {
	messages, err := parseMessages("messages", r["messages"])
	if err != nil {
		return err
	}
	return b.addDialogue(r, messages)
}

func (b *builder) addShareGPT(r record) error {
	messages, err := parseMessages(r.first("conversations", "conversation"))
	if err != nil {
		return err
	}
	if r["functions"].blank() { // in this form, tools are bare functions
		r["functions"], r["tools"] = r["tools"], nil
	}
	return b.addDialogue(r, messages)
}

// addDialogue adds messages that are to hold the row's answer. If they end in one, another field may be a copy of it.
func (b *builder) addDialogue(r record, messages []chat.Message) error {
	if messages[len(messages)-1].Role != chat.Assistant {
		if err := r.refuse("would be left out, since the answer is read from the messages", "completion", "response", "output"); err != nil {
			return err
		}
	}
	return b.addChat(r, messages)
}

// addAnswer adds a prompt and a completion of which one at least is a list of messages.
func (b *builder) addAnswer(r record) error {
	side := func(key, role string) ([]chat.Message, error) {
		if r[key].isList() {
			return parseMessages(key, r[key])
		}
		text, err := r[key].text(key)
		return []chat.Message{{Role: role, Content: text, Trained: role == chat.Assistant}}, err
	}
	prompt, badPrompt := side("prompt", "user")
	completion, badCompletion := side("completion", chat.Assistant)
	if err := cmp.Or(badPrompt, badCompletion); err != nil {
		return err
	}
	for i := range prompt {
		prompt[i].Trained = false
	}
	return b.addChat(r, append(prompt, completion...))
}

func (b *builder) addAlpaca(r record) error {
	inputKey, inputField := r.first("input", "context")
	outputKey, outputField := r.first("output", "response")
	instruction, badInstruction := r["instruction"].text("instruction")
	input, badInput := inputField.optionalText(inputKey)
	output, badOutput := outputField.text(outputKey)
	if err := cmp.Or(badInstruction, badInput, badOutput, r.refuseBeside(inputKey, "context"), r.refuseBeside(outputKey, "response")); err != nil {
		return err
	}
	if _, err := b.Chat(); errors.Is(err, chat.ErrNoTemplate) {
		return b.addUnderHeadings(r, instruction, input, output)
	}
	var turns [][]string
	if history := r["history"].unquoted(); !history.blank() &&
		(json.Unmarshal(history, &turns) != nil || slices.ContainsFunc(turns, func(turn []string) bool { return len(turn) != 2 })) {
		return fmt.Errorf(`history must be a list such as [["question","answer"]], not %.40s`, history)
	}
	delete(r, "history")
	var messages []chat.Message
	for _, turn := range append(turns, []string{paragraphs(instruction, input), output}) {
		messages = append(messages, chat.Message{Role: "user", Content: turn[0]}, chat.Message{Role: chat.Assistant, Content: turn[1], Trained: true})
	}
	return b.addDialogue(r, messages)
}

// addUnderHeadings is Alpaca's own layout, for a model that has none.
func (b *builder) addUnderHeadings(r record, instruction, input, output string) error {
	key, given := r.first("system", "system_prompt")
	system, err := given.optionalText(key)
	delete(r, key)
	if err := cmp.Or(err, r.refuse("needs a --chat-template", chatKeys...)); err != nil {
		return err
	}
	b.warnOnce(`the model has no chat template, so instructions are laid out as "### Instruction:\n...\n\n### Response:\n": prompt it so, or give --chat-template FILE`)
	if strings.TrimSpace(input) != "" {
		input = "### Input:\n" + input
	}
	return b.addPair(paragraphs(system, "### Instruction:\n"+instruction, input, "### Response:\n"), output)
}

// paragraphs joins the texts that are not blank.
func paragraphs(texts ...string) string {
	return strings.Join(slices.DeleteFunc(texts, func(text string) bool { return strings.TrimSpace(text) == "" }), "\n\n")
}

// addChat adds messages, with the record's system message, tools and variables.
func (b *builder) addChat(r record, messages []chat.Message) error {
	key, given := r.first("system", "system_prompt")
	system, badSystem := given.optionalText(key)
	variables, badVariables := r.variables()
	if err := cmp.Or(badSystem, badVariables, r.refuse("has no place beside a list of messages", "history")); err != nil {
		return err
	}
	switch {
	case system == "":
	case messages[0].Role != "system":
		messages = slices.Insert(messages, 0, chat.Message{Role: "system", Content: system})
	case messages[0].Content != system:
		return r.refuse("is not the system message that the row also has", key)
	}
	template, err := b.Chat()
	if err != nil || b.full() {
		return err
	}
	ids, said, err := template.Encode(chat.Conversation{Messages: messages, Variables: variables}, b.reach())
	if err != nil {
		return err
	}
	if len(template.Ends) == 0 {
		b.warnOnce("the chat template puts no special token after the assistant's answer, so the model will not learn to stop")
	}
	return b.addExample(ids, said)
}

// variables returns what a record gives its template beside the messages.
func (r record) variables() (map[string]json.RawMessage, error) {
	variables := map[string]json.RawMessage{}
	if given := r["chat_template_kwargs"].unquoted(); !given.blank() && json.Unmarshal(given, &variables) != nil {
		return nil, fmt.Errorf("chat_template_kwargs must be an object, not %.40s", given)
	}
	for _, key := range templateSwitches {
		if !r[key].blank() {
			variables[key] = json.RawMessage(r[key].unquoted())
		}
	}
	if word, ok := r["enable_thinking"].truth(); ok {
		variables["enable_thinking"] = fmt.Append(nil, word)
	}
	for _, key := range []string{"documents", "tools", "functions"} {
		if r[key].blank() {
			continue
		}
		items, err := objects(key, r[key])
		if key == "functions" {
			if key = "tools"; variables[key] != nil {
				return nil, errors.New("the row has both tools and functions: keep one")
			}
			asTools(items)
		}
		if err != nil {
			return nil, err
		}
		variables[key], _ = json.Marshal(items) // they came from JSON
	}
	return variables, nil
}

// ReadTools reads a file with what a record would have as its tools.
func ReadTools(path string) (json.RawMessage, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer func() { _ = f.Close() }()
	var list json.RawMessage
	var tools []field
	if err = json.NewDecoder(io.LimitReader(tokenizer.Decoded(f), maxRecordBytes)).Decode(&list); err == nil {
		tools, err = objects("the file", field(list))
	}
	if err != nil {
		return nil, located(path, err)
	}
	return json.Marshal(tools)
}

// objects reads a list of objects, or one alone. Any of them may be spelled within a string.
func objects(key string, list field) (items []field, err error) {
	if list = list.unquoted(); !list.isList() || json.Unmarshal(list, &items) != nil {
		items = []field{list}
	}
	for i, item := range items {
		if items[i] = item.unquoted(); absent(items[i]) || items[i][0] != '{' {
			return nil, fmt.Errorf("%s must be a list of JSON objects, not %.40s", key, list)
		}
	}
	return items, nil
}

// asTools wraps bare functions, or calls of them, as templates expect.
func asTools(functions []field) {
	for i, f := range functions {
		var o object
		if json.Unmarshal(f, &o) == nil && o["function"] == nil {
			functions[i] = fmt.Appendf(nil, `{"type":"function","function":%s}`, f)
		}
	}
}
