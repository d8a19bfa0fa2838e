package chat

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/gocompile/gocompile/cmd/gocompile/internal/tokenizer"
)

// A Template is all that a chat's layout depends on, but for the tokenizer. A checkpoint records it.
type Template struct {
	Source string `json:"source"`
	// ToolSource, if there is one, is for conversations that have tools.
	ToolSource string `json:"tool_source,omitempty"`
	// Now is the clock's reading for strftime_now, as seconds since 1970.
	Now int64 `json:"now,omitempty"`

	Origin string `json:"-"` // for messages
}

const (
	sourceName, toolSourceName = "chat_template.jinja", "additional_chat_templates/tool_use.jinja"
	// processorName is where older multimodal folders have the template.
	processorName  = "chat_template.json"
	generationName = "generation_config.json"

	maxSourceBytes = 1 << 20
)

// ErrNoTemplate marks a model with no way to lay a chat out.
var ErrNoTemplate = errors.New("the model has no chat template, nor the chat tokens of Llama 3 or 4: give one with --chat-template FILE")

// Find returns the template in a file unless that is "", or else the first that some folders have, or else [BuiltIn].
func Find(file string, t *tokenizer.Tokenizer, dirs ...string) (found Template, err error) {
	if file != "" {
		found, err = ReadFile(file)
	}
	for _, dir := range dirs {
		if err == nil && found.Source == "" {
			found, err = inFolder(dir)
		}
	}
	if err == nil && found.Source == "" {
		return BuiltIn(t)
	}
	if err == nil && strings.Contains(found.Source+found.ToolSource, "strftime_now") {
		found.Now, err = clock()
	}
	return found, err
}

// IsIn reports whether a folder has a template, sound or not.
func IsIn(dir string) bool {
	found, err := inFolder(dir)
	return err != nil || found.Source != ""
}

// clock reads SOURCE_DATE_EPOCH, or else the start of the local day, so that a day's runs agree.
func clock() (int64, error) {
	if given := os.Getenv("SOURCE_DATE_EPOCH"); given != "" {
		seconds, err := strconv.ParseInt(given, 10, 64)
		if err != nil {
			return 0, fmt.Errorf("SOURCE_DATE_EPOCH is %q, but must be a whole number of seconds", given)
		}
		return seconds, nil
	}
	year, month, day := time.Now().Date()
	return time.Date(year, month, day, 0, 0, 0, 0, time.UTC).Unix(), nil
}

// ReadFile reads a template from Jinja's source, or from a config whose name ends in .json.
func ReadFile(path string) (found Template, err error) {
	if filepath.Ext(path) == ".json" {
		found, err = inConfig(filepath.Split(path))
	} else {
		found.Source, err = readSource(path)
	}
	if found.Origin = path; err == nil && strings.TrimSpace(found.Source) == "" {
		err = fmt.Errorf("%s holds no chat template", path)
	}
	return found, err
}

func readSource(path string) (string, error) {
	f, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer func() { _ = f.Close() }()
	source, err := io.ReadAll(io.LimitReader(tokenizer.Decoded(f), maxSourceBytes+1))
	return string(source), err
}

func inFolder(dir string) (found Template, err error) {
	if _, err := os.Lstat(filepath.Join(dir, sourceName)); err == nil {
		if found, err = ReadFile(filepath.Join(dir, sourceName)); err != nil {
			return found, err
		}
		if found.ToolSource, err = readSource(filepath.Join(dir, toolSourceName)); os.IsNotExist(err) {
			err = nil
		}
		return found, err
	}
	if found, err = inConfig(dir, tokenizer.ConfigName); err != nil || found.Source != "" {
		return found, err
	}
	return inConfig(dir, processorName)
}

// inConfig reads a config's chat_template, which is one source or a list of named ones.
func inConfig(dir, name string) (Template, error) {
	var config struct {
		Template json.RawMessage `json:"chat_template"`
	}
	found := Template{Origin: filepath.Join(dir, name)}
	if err := tokenizer.ReadJSON(dir, name, &config); err != nil || config.Template == nil || json.Unmarshal(config.Template, &found.Source) == nil {
		return found, err
	}
	var named []struct{ Name, Template string }
	_ = json.Unmarshal(config.Template, &named) // anything else has no default
	for _, n := range named {
		switch n.Name {
		case "default":
			found.Source = n.Template
		case "tool_use":
			found.ToolSource = n.Template
		}
	}
	if found.Source == "" {
		return found, fmt.Errorf("%s: chat_template must be a template, or list one that is named default", found.Origin)
	}
	return found, nil
}

const builtInSource = `{{- '%s' }}
{%%- for message in messages %%}
    {%%- set content = message.content | trim if %s else message.content %%}
    {{- '%s' + ('ipython' if message.role == 'tool' else message.role) + '%s\n\n' + content + '%s' }}
{%%- endfor %%}
{%%- if add_generation_prompt %%}
    {{- '%[3]sassistant%[4]s\n\n' }}
{%%- endif %%}
`

// BuiltIn returns the bare layout of Llama 3 or of Llama 4, whichever the tokenizer has the tokens for.
// Checkpoints depend on its ids: they must never change.
func BuiltIn(t *tokenizer.Tokenizer) (Template, error) {
	has := func(spelling string) bool { _, ok := t.ID(spelling); return ok }
	begin := "<|begin_of_text|>"
	if !has(begin) {
		begin = ""
		for _, id := range t.Begin {
			begin += strings.NewReplacer(`\`, `\\`, `'`, `\'`).Replace(t.Spelling(id))
		}
	}
	for _, f := range []struct{ trims, headerStart, headerEnd, endOfTurn string }{
		{"true", "<|start_header_id|>", "<|end_header_id|>", "<|eot_id|>"},
		{"message.role == 'system'", "<|header_start|>", "<|header_end|>", "<|eot|>"},
	} {
		if has(f.headerStart) && has(f.headerEnd) && has(f.endOfTurn) {
			source := fmt.Sprintf(builtInSource, begin, f.trims, f.headerStart, f.headerEnd, f.endOfTurn)
			return Template{Source: source, Origin: "the built-in chat template"}, nil
		}
	}
	return Template{}, ErrNoTemplate
}

// Files returns what must be added to the model in dir, or replaced there, for it to be served in the template
// and to stop at any of ends.
func (t Template) Files(dir string, ends []int32) (map[string][]byte, error) {
	var generation, processor map[string]json.RawMessage
	var stops struct {
		IDs tokenizer.IDList `json:"eos_token_id"`
	}
	if err := cmp.Or(tokenizer.ReadJSON(dir, generationName, &generation), tokenizer.ReadJSON(dir, generationName, &stops),
		tokenizer.ReadJSON(dir, processorName, &processor)); err != nil {
		return nil, err
	}
	for _, id := range ends {
		if !slices.Contains(stops.IDs, id) {
			stops.IDs = append(stops.IDs, id)
		}
	}
	files := map[string][]byte{sourceName: []byte(t.Source)}
	if t.ToolSource != "" {
		files[toolSourceName] = []byte(t.ToolSource)
	}
	if processor != nil {
		files[processorName] = withKey(processor, "chat_template", t.Source)
	}
	if len(stops.IDs) > 0 {
		delete(generation, "_from_model_config") // with which transformers may make it again from config.json
		files[generationName] = withKey(generation, "eos_token_id", []int32(stops.IDs))
	}
	return files, nil
}

func withKey[T string | []int32](config map[string]json.RawMessage, key string, value T) []byte {
	changed := map[string]json.RawMessage{}
	maps.Copy(changed, config)
	changed[key], _ = json.Marshal(value) // none of these can fail
	data, _ := json.MarshalIndent(changed, "", "  ")
	return append(data, '\n')
}
