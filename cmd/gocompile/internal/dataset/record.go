package dataset

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
)

// A record is one JSON object or one row of a table, by the keys that mean something here.
type record map[string]field

// A form is one way to write an example.
type form struct {
	keys []string // that make a record one of this form
	add  func(*builder, record) error
}

// forms are in order of precedence.
var forms = []form{
	{[]string{"input_ids"}, (*builder).addIDs},
	{[]string{"messages"}, (*builder).addMessages},
	{[]string{"prompt", "completion"}, (*builder).addCompletion},
	{[]string{"text"}, (*builder).addText},
	{[]string{"conversations"}, (*builder).addShareGPT},
	{[]string{"conversation"}, (*builder).addShareGPT},
	{[]string{"instruction"}, (*builder).addAlpaca},
}

var (
	// chatKeys change what is learned, so a form that has no place for one refuses it.
	chatKeys = slices.Concat([]string{"system", "system_prompt", "history", "tools", "functions", "documents", "chat_template_kwargs"}, templateSwitches)
	// unreadKeys have no place in any form.
	unreadKeys = []string{"image", "images", "video", "videos", "audio", "audios", "function_call", "tool_calls", "loss_weight"}

	// keys are all that are looked at.
	keys = slices.Concat([]string{"text", "prompt", "completion", "messages", "conversations", "conversation", "instruction", "input", "output",
		"context", "response", "input_ids", "label", "kto_tag", "weight"}, chatKeys, tokenKeys, unreadKeys)
)

func noForm(names []string) error {
	return fmt.Errorf("the row has no input_ids, messages, prompt and completion, text, conversations or instruction: its keys are %.200s. "+
		"Say which is which, as in --columns prompt=question,completion=answer", fmt.Sprintf("%q", names))
}

// addObject adds one JSON object.
func (b *builder) addObject(data []byte) error {
	if b.Legacy {
		data = legacyObject(data)
	}
	var o object
	if err := json.Unmarshal(data, &o); err != nil {
		if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
			err = fmt.Errorf("%w at byte %d", err, syntax.Offset)
		}
		return fmt.Errorf("each line must be one whole JSON object: %w", err)
	}
	names, r := o.names(), record{}
	picked, err := b.pickColumns(names)
	if err != nil {
		return err
	}
	for key, name := range picked {
		r[key] = o[name]
	}
	return b.addRecord(r, names)
}

// addRecord adds a record in the first form that it has whole. The names are those of its columns.
func (b *builder) addRecord(r record, names []string) error {
	chosen := slices.IndexFunc(forms, func(f form) bool {
		return !slices.ContainsFunc(f.keys, func(key string) bool { return absent(r[key]) })
	})
	if chosen < 0 { // the form of which it has a part says what is missing
		chosen = slices.IndexFunc(forms, func(f form) bool { return slices.ContainsFunc(f.keys, func(key string) bool { return r[key] != nil }) })
	}
	if chosen < 0 {
		return noForm(names)
	}
	wanted, err := r.wanted(forms[chosen].keys[0])
	if err != nil {
		return err
	}
	if !wanted {
		b.counts.Skipped++
		return nil
	}
	return forms[chosen].add(b, r)
}

// wanted reports whether a record of some form is to be learned from.
func (r record) wanted(form string) (bool, error) {
	if choice := string(r["function_call"]); choice == `"auto"` || choice == `"none"` { // of a request, not a call
		delete(r, "function_call")
	}
	if err := r.refuse("cannot be trained on", unreadKeys...); err != nil {
		return false, err
	}
	wanted := true
	for _, key := range []string{"weight", "label", "kto_tag"} {
		value, ok := r[key].truth()
		isWord := strings.EqualFold(strings.Trim(string(r[key]), `"`), "false")
		switch answers := form != "text" && form != "input_ids"; {
		case r[key].blank(), value && ok:
		case key == "weight" && !ok:
			return false, r.refuse("must be 0 or 1", key)
		case key == "weight", isWord && answers:
			wanted = false
		case isWord, ok && answers:
			return false, r.refuse("may be a class, or may mark a row not to learn from", key)
		}
	}
	return wanted, nil
}

// refuse names the first of some keys that says anything.
func (r record) refuse(why string, keys ...string) error {
	for _, key := range keys {
		if !r[key].blank() {
			return fmt.Errorf("%s is %.20s, which %s: to train without it, use --columns %[1]s=", key, r[key], why)
		}
	}
	return nil
}

// refuseBeside names a key that says something other than the one that is read in its place.
func (r record) refuseBeside(read, key string) error {
	if bytes.Equal(r[read], r[key]) {
		return nil
	}
	return r.refuse("has no place beside "+read, key)
}

// first returns the first of some keys that is not blank, or else keys[0].
func (r record) first(keys ...string) (key string, value field) {
	key = keys[max(0, slices.IndexFunc(keys, func(key string) bool { return !r[key].blank() }))]
	return key, r[key]
}

func (b *builder) addText(r record) error {
	text, err := r["text"].text("text")
	if key, other := r.first("conversations", "conversation", "instruction"); other.blank() {
		err = cmp.Or(err, r.refuse("has no place beside text", chatKeys...))
	} else {
		b.warnOnce(fmt.Sprintf("rows have both text and %s, and all of text is trained: to train only the answers, in the model's chat template, use --columns text=", key))
	}
	if err != nil {
		return err
	}
	if !r["labels"].blank() {
		b.warnOnce("rows have labels, which go only with input_ids, so all of text is trained")
	}
	t, end, err := b.tokenizerWithEnd()
	// Sets that were made from the lines of a file have many that are blank.
	if err != nil || b.full() || strings.TrimSpace(text) == "" {
		return err
	}
	ids := ended(t.Start(t.Head(text, b.reach())), end)
	if b.Pack && len(ids) > b.Seq {
		return b.addPieces(t, strings.NewReader(text), []int32{end})
	}
	return b.addExample(ids, slices.Repeat([]bool{true}, len(ids)))
}

func (b *builder) addCompletion(r record) error {
	if err := r.refuse("has no place beside prompt and completion", "input"); err != nil {
		return err
	}
	if r["prompt"].isList() || r["completion"].isList() {
		return b.addAnswer(r)
	}
	prompt, badPrompt := r["prompt"].text("prompt")
	completion, badCompletion := r["completion"].text("completion")
	const why = "needs a chat, as --columns instruction=prompt,output=completion makes"
	if err := cmp.Or(badPrompt, badCompletion, r.refuse(why, chatKeys...)); err != nil {
		return err
	}
	return b.addPair(prompt, completion)
}

// addPair encodes the prompt alone, as it will be when the model is asked to complete it.
func (b *builder) addPair(prompt, completion string) error {
	t, end, err := b.tokenizerWithEnd()
	if err != nil || b.full() {
		return err
	}
	encode := t.Continue
	if prompt == "" {
		encode = t.Append
	}
	context, reply := t.Start(t.Head(prompt, b.reach())), ended(encode(nil, t.Head(completion, b.reach())), end)
	return b.addExample(append(context, reply...), append(make([]bool, len(context)), slices.Repeat([]bool{true}, len(reply))...))
}
