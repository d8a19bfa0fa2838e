package dataset

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/gocompile/gocompile/cmd/gocompile/internal/tokenizer"
)

// A record is one JSON object. The first of its forms that is present counts, and other keys are ignored,
// so they stay undecoded. encoding/json would also take a null among ids for 0.
type record struct {
	IDs    field `json:"input_ids"`
	Labels field `json:"labels"`

	Messages field `json:"messages"`

	Prompt     field `json:"prompt"`
	Completion field `json:"completion"`

	Text field `json:"text"`
}

// A field is a JSON value within the record's own bytes. A json.RawMessage would copy it.
type field []byte

func (f *field) UnmarshalJSON(data []byte) error {
	*f = data
	return nil
}

func absent(f field) bool { return len(f) == 0 || string(f) == "null" }

func (f field) text(key string) (text string, err error) {
	if absent(f) {
		return "", fmt.Errorf("%s is missing or null", key)
	}
	if json.Unmarshal(f, &text) != nil {
		return "", fmt.Errorf("%s must be a string, not %.20s", key, f)
	}
	return text, checkUTF8(f)
}

func (b *builder) addRecord(object []byte) error {
	var r record
	if err := json.Unmarshal(object, &r); err != nil {
		if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
			err = fmt.Errorf("%w at byte %d", err, syntax.Offset)
		}
		return fmt.Errorf("each line must be one whole JSON object: %w", err)
	}
	switch {
	case !absent(r.IDs):
		return b.addIDs(r)
	case !absent(r.Messages):
		return b.addMessages(nil, "messages", r.Messages)
	case !absent(r.Prompt) && r.Prompt[0] == '[' && !absent(r.Completion):
		context, err := parseMessages("prompt", r.Prompt)
		if err != nil {
			return err
		}
		return b.addMessages(context, "completion", r.Completion)
	case !absent(r.Prompt) && !absent(r.Completion), absent(r.Text) && (!absent(r.Prompt) || !absent(r.Completion)):
		prompt, badPrompt := r.Prompt.text("prompt")
		completion, badCompletion := r.Completion.text("completion")
		if err := cmp.Or(badPrompt, badCompletion); err != nil {
			return err
		}
		return b.addCompletion(prompt, completion)
	case r.Text != nil:
		text, err := r.Text.text("text")
		if err != nil {
			return err
		}
		return b.addText(text)
	}
	var keys map[string]field
	_ = json.Unmarshal(object, &keys) // it has just been decoded
	return fmt.Errorf("the row has no input_ids, messages, prompt and completion, or text: its keys are %.200s",
		fmt.Sprintf("%q", slices.Sorted(maps.Keys(keys))))
}

// tokenizerWithEnd also returns the token that ends a document.
func (b *builder) tokenizerWithEnd() (*tokenizer.Tokenizer, int32, error) {
	t, err := b.Tokenizer()
	if err != nil {
		return nil, 0, err
	}
	if len(t.Ends) == 0 {
		return nil, 0, errors.New("the model has no end token: set eos_token_id in its config.json to one of the tokenizer's added tokens")
	}
	return t, t.Ends[0], nil
}

// ended adds an end token, unless the text spells its own.
func ended(ids []int32, end int32) []int32 {
	if len(ids) > 0 && ids[len(ids)-1] == end {
		return ids
	}
	return append(ids, end)
}

func (b *builder) addText(text string) error {
	t, end, err := b.tokenizerWithEnd()
	// Sets that were made from the lines of a file have many that are blank.
	if err != nil || b.full() || strings.TrimSpace(text) == "" {
		return err
	}
	ids := ended(t.Start(t.Head(text, b.Seq)), end)
	if b.Pack && len(ids) > b.Seq {
		return b.addPieces(t, strings.NewReader(text), []int32{end})
	}
	return b.addExample(ids, slices.Repeat([]bool{true}, len(ids)))
}

// addCompletion encodes the prompt alone, as it will be when the model is asked to complete it.
func (b *builder) addCompletion(prompt, completion string) error {
	t, end, err := b.tokenizerWithEnd()
	if err != nil || b.full() {
		return err
	}
	encode := t.Continue
	if prompt == "" {
		encode = t.Append
	}
	context, reply := t.Start(t.Head(prompt, b.Seq)), ended(encode(nil, t.Head(completion, b.Seq)), end)
	return b.addExample(append(context, reply...), append(make([]bool, len(context)), slices.Repeat([]bool{true}, len(reply))...))
}
