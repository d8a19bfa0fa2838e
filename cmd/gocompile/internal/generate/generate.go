// Package generate is the work behind the generate command: it draws tokens from a model one at a time,
// and writes their text as it comes.
package generate

import (
	"io"
	"slices"
	"strings"
	"time"

	"github.com/gocompile/gocompile"
	"github.com/gocompile/gocompile/cmd/gocompile/internal/chat"
	"github.com/gocompile/gocompile/cmd/gocompile/internal/tokenizer"
	"github.com/gocompile/gocompile/nn/decoder"
	"github.com/gocompile/gocompile/tensor"
)

// A Result is one stretch of sampling.
type Result struct {
	IDs          []int32 `json:"ids"`  // the prompt's, then those drawn, with any end token
	Text         string  `json:"text"` // all that was written
	PromptTokens int     `json:"prompt_tokens"`
	Stop         string  `json:"stop"` // StopEnd or StopLength
	Seconds      float64 `json:"seconds"`
	Recompiles   int     `json:"recompiles"` // since the start of the sequence
}

// Sampling stops at an end token, or at the limit on their number.
const StopEnd, StopLength = "end", "length"

// A Sequence is one text or conversation that a model goes on with.
type Sequence struct {
	tokenizer *tokenizer.Tokenizer
	sampler   *sampler
	model     *decoder.Model
	cache     *decoder.Cache
	report    gocompile.Report
	ids       []int32
	cached    int // how many of them the cache has taken
}

// NewSequence returns an empty sequence.
func NewSequence(model *decoder.Model, t *tokenizer.Tokenizer, how Sampling) *Sequence {
	s := &Sequence{tokenizer: t, sampler: newSampler(how), model: model}
	s.cache = model.NewCache(gocompile.Into(&s.report))
	return s
}

// Complete writes a prompt, and up to limit tokens that follow it. The sequence must be empty.
func (s *Sequence) Complete(w io.Writer, prompt string, limit int) (Result, error) {
	t := s.tokenizer
	ids := t.Start(prompt)
	if len(ids) == 0 && len(t.Ends) > 0 {
		ids = append(ids, t.Ends[0]) // with no token to begin a text, one begins where another ends
	}
	decoder := t.NewDecoder()
	var echo strings.Builder
	for _, id := range ids {
		echo.WriteString(decoder.Next(id))
	}
	if _, err := io.WriteString(w, echo.String()); err != nil {
		return Result{}, err
	}
	r, err := s.sample(w, decoder, ids, t.Ends, limit)
	r.Text = echo.String() + r.Text
	return r, err
}

// Reply writes the assistant's answer of up to limit tokens, and appends it to the conversation.
func (s *Sequence) Reply(w io.Writer, template *chat.Chat, c *chat.Conversation, limit int) (Result, error) {
	ids, err := template.Prompt(*c)
	if err != nil {
		return Result{}, err
	}
	// A template may write earlier turns anew, as those do that drop their reasoning.
	if len(ids) <= len(s.ids) || !slices.Equal(ids[:len(s.ids)], s.ids) {
		s.ids, s.cached, s.cache = nil, 0, s.model.NewCache(gocompile.Into(&s.report))
	}
	decoder := s.tokenizer.NewDecoder()
	decoder.Spelled = template.Lead != "" // else nothing would part the reasoning from the answer
	r, err := s.sample(w, decoder, ids[len(s.ids):], slices.Concat(template.Ends, s.tokenizer.Ends), limit)
	content := r.Text
	if at := strings.LastIndex(content, template.Lead); at >= 0 && decoder.Spelled {
		content = content[at+len(template.Lead):]
	}
	c.Messages = append(c.Messages, chat.Message{Role: chat.Assistant, Content: content})
	return r, err
}

// sample appends a prompt, and then each token that it draws. It writes all but an end.
func (s *Sequence) sample(w io.Writer, decoder *tokenizer.Decoder, prompt, ends []int32, limit int) (Result, error) {
	began := time.Now()
	r := Result{IDs: prompt, PromptTokens: len(prompt), Stop: StopLength}
	s.ids = append(s.ids, prompt...)
	var text strings.Builder
	w = io.MultiWriter(w, &text)
	for range limit {
		id, err := s.next()
		if err != nil {
			return r, err
		}
		if r.IDs, s.ids = append(r.IDs, id), append(s.ids, id); slices.Contains(ends, id) {
			r.Stop = StopEnd
			break
		}
		if _, err := io.WriteString(w, decoder.Next(id)); err != nil {
			return r, err
		}
	}
	_, err := io.WriteString(w, decoder.Flush())
	r.Text, r.Seconds = text.String(), time.Since(began).Seconds()
	r.Recompiles = s.report.Recompiles()
	return r, err
}

func (s *Sequence) next() (int32, error) {
	var unread []int
	for _, id := range s.ids[s.cached:] {
		unread = append(unread, int(id))
	}
	logits, err := s.cache.Extend(unread...)
	if err != nil {
		return 0, err
	}
	defer logits.Free()
	s.cached = len(s.ids)
	id, err := s.sampler.draw(tensor.ToSlice[float32](logits))
	return int32(id), err
}
