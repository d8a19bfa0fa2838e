package tokenizer

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/unicode/norm"
)

// A stage is a normalizer, a pre-tokenizer, a post-processor or a decoder, as the file has it. Its type
// says which fields count.
type stage struct {
	Type string
	// A Sequence has one of these.
	Normalizers, Pretokenizers, Processors, Decoders []stage

	Prepend, Content, Replacement, Behavior string

	Pattern          struct{ String, Regex *string }
	Invert           bool
	PrependScheme    string `json:"prepend_scheme"`
	AddPrefixSpace   *bool  `json:"add_prefix_space"`
	UseRegex         *bool  `json:"use_regex"`
	Split            *bool
	IndividualDigits bool `json:"individual_digits"`
	Start, Stop      int

	Single        []struct{ SpecialToken, Sequence *struct{ ID string } }
	SpecialTokens map[string]struct{ IDs []int32 } `json:"special_tokens"`
}

// maxStages bounds a Sequence, since each of its stages may lengthen the text.
const maxStages = 8

// flatten lists the stages that s stands for, in order. A nil one stands for none.
func (s *stage) flatten() (stages []stage) {
	switch {
	case s == nil:
		return nil
	case s.Type != "Sequence":
		return []stage{*s}
	}
	for _, inner := range slices.Concat(s.Normalizers, s.Pretokenizers, s.Processors, s.Decoders) {
		stages = append(stages, inner.flatten()...)
	}
	return stages
}

func unlessOff(option *bool) bool { return option == nil || *option }

func unsupported(field, value string) error {
	return fmt.Errorf("%s is %.200q, which is not supported", field, value)
}

// A normalizer is a list of Prepend, Replace and Unicode normalization stages.
type normalizer []stage

var unicodeForms = map[string]norm.Form{"NFC": norm.NFC, "NFD": norm.NFD, "NFKC": norm.NFKC, "NFKD": norm.NFKD}

// shrinks returns the most bytes of text that may become one.
func (n normalizer) shrinks() int {
	if slices.ContainsFunc(n, func(s stage) bool { _, ok := unicodeForms[s.Type]; return ok }) {
		return utf8.UTFMax
	}
	return 1
}

func newNormalizer(stages []stage) (normalizer, error) {
	for _, s := range stages {
		switch _, isForm := unicodeForms[s.Type]; {
		case isForm:
		case s.Type != "Prepend" && s.Type != "Replace":
			return nil, unsupported("normalizer.type", s.Type)
		case s.Type == "Replace" && (s.Pattern.String == nil || *s.Pattern.String == ""):
			return nil, errors.New("the normalizer Replace has a pattern that is not a String, which is not supported")
		case len(s.Content) > 4:
			return nil, unsupported("the normalizer Replace's content", s.Content)
		}
	}
	return stages, nil
}

func (n normalizer) apply(text string, at place) string {
	for i := range n {
		if s := &n[i]; s.Type == "Replace" {
			text = strings.ReplaceAll(text, *s.Pattern.String, s.Content)
		} else if s.Type != "Prepend" {
			text = unicodeForms[s.Type].String(text)
		} else if at != continued && text != "" {
			text = s.Prepend + text
		}
	}
	return text
}

// gpt2Pattern is the split that ByteLevel makes if it is to use_regex.
const gpt2Pattern = `'s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+` + spacesSuffix

// preTokenize puts a pre-tokenizer's stage before next.
func preTokenize(s stage, next sink) (_ sink, err error) {
	switch s.Type {
	case "Split":
		switch {
		case s.Invert:
			return nil, unsupported("the pre_tokenizer Split's invert", "true")
		case s.Behavior == "MergedWithPrevious" && s.Pattern.String != nil && *s.Pattern.String != "":
			return splitAfter(*s.Pattern.String, next), nil
		case s.Behavior != "Isolated":
			return nil, unsupported("the pre_tokenizer Split's behavior", s.Behavior)
		case s.Pattern.String != nil:
			return splitAt(regexp.QuoteMeta(*s.Pattern.String), next)
		case s.Pattern.Regex != nil:
			return splitAt(*s.Pattern.Regex, next)
		}
		return nil, errors.New("the pre_tokenizer Split has no pattern")
	case "Digits":
		if s.IndividualDigits {
			return splitAt(`\p{N}`, next)
		}
		return splitAt(`\p{N}+`, next)
	case "ByteLevel":
		if unlessOff(s.UseRegex) {
			next, err = splitAt(gpt2Pattern, next)
		}
		if unlessOff(s.AddPrefixSpace) {
			next = prefixed(" ", atBreak, next)
		}
		return next, err
	case "Metaspace":
		return metaspace(s, next)
	}
	return nil, unsupported("pre_tokenizer.type", s.Type)
}

func splitAt(expression string, next sink) (sink, error) {
	p, err := compilePattern(expression)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", unsupported("the pre_tokenizer's pattern", expression), err)
	}
	return func(text string, at place) { p.split(text, at, next) }, nil
}

func splitAfter(separator string, next sink) sink {
	return func(text string, at place) {
		for word := range strings.SplitAfterSeq(text, separator) {
			if word != "" {
				next(word, at)
			}
			at = atBreak
		}
	}
}

// prefixed makes sure that text starts with prefix, in the places up to last.
func prefixed(prefix string, last place, next sink) sink {
	return func(text string, at place) {
		if at <= last && !strings.HasPrefix(text, prefix) {
			text = prefix + text
		}
		next(text, at)
	}
}

func (s stage) prependsSpace() bool { return s.PrependScheme != "never" && unlessOff(s.AddPrefixSpace) }

// metaspace shows each space as a visible mark.
func metaspace(s stage, next sink) (_ sink, err error) {
	if len([]rune(s.Replacement)) != 1 {
		return nil, unsupported("the pre_tokenizer Metaspace's replacement", s.Replacement)
	}
	if mark := regexp.QuoteMeta(s.Replacement); unlessOff(s.Split) {
		next, err = splitAt(mark+"[^"+mark+"]*", next)
	}
	switch {
	case !s.prependsSpace():
	case s.PrependScheme == "first":
		next = prefixed(s.Replacement, atStart, next)
	case s.PrependScheme == "always", s.PrependScheme == "":
		next = prefixed(s.Replacement, atBreak, next)
	default:
		return nil, unsupported("the pre_tokenizer Metaspace's prepend_scheme", s.PrependScheme)
	}
	return func(text string, at place) { next(strings.ReplaceAll(text, " ", s.Replacement), at) }, err
}

// template returns the tokens that a post-processor puts around one text.
func template(stages []stage) (before, after []int32, err error) {
	for _, s := range stages {
		if s.Type == "ByteLevel" { // it changes only offsets
			continue
		}
		if s.Type != "TemplateProcessing" {
			return nil, nil, unsupported("post_processor.type", s.Type)
		}
		var sides [2][]int32
		texts := 0
		for _, item := range s.Single {
			if item.SpecialToken == nil {
				texts++
				continue
			}
			token, listed := s.SpecialTokens[item.SpecialToken.ID]
			if !listed {
				return nil, nil, fmt.Errorf("the post_processor uses %q, which is not among its special_tokens", item.SpecialToken.ID)
			}
			sides[min(texts, 1)] = append(sides[min(texts, 1)], token.IDs...)
		}
		if texts != 1 {
			return nil, nil, fmt.Errorf("the post_processor's template has the text %d times, which is not supported", texts)
		}
		before, after = append(sides[0], before...), append(after, sides[1]...)
	}
	return before, after, nil
}
