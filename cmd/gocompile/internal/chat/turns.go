package chat

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/ardanlabs/jinja"

	"github.com/gocompile/gocompile/cmd/gocompile/internal/tokenizer"
)

// This file finds each message's part of a conversation's text. Comparing the texts of ever longer conversations
// would not do: many templates write a turn in another way once it is not the last. But nearly all write it
// within a loop over the messages, and rewrite has each loop say which message it is at.

const (
	space = " \t\r\n"
	// A mark is the number of the message that owns what follows, between two of these noncharacters.
	markEdge = "\ufdd2"
)

// owners follows the loops that are running. Text belongs to the message of the innermost one that is at a message.
type owners struct {
	numbers map[*jinja.Dict]int
	loops   []int64
	at      []int // the message of each loop
}

// install defines the functions that loops call. Those of a nil owners do nothing.
func (o *owners) install(variables map[string]jinja.Value) {
	move := func(args []jinja.Value, _ map[string]jinja.Value) (jinja.Value, error) {
		if o == nil {
			return jinja.Undefined(), nil
		}
		before := o.owner()
		if depth := slices.Index(o.loops, args[0].AsInt()); depth >= 0 {
			o.loops, o.at = o.loops[:depth], o.at[:depth]
		}
		if len(args) > 1 && args[1].IsDict() {
			if number, ok := o.numbers[args[1].AsDict()]; ok {
				o.loops, o.at = append(o.loops, args[0].AsInt()), append(o.at, number)
			}
		}
		if o.owner() == before {
			return jinja.Undefined(), nil
		}
		return jinja.NewString(markEdge + strconv.Itoa(o.owner()) + markEdge), nil
	}
	variables["__enter"], variables["__leave"] = jinja.NewCallable("enter", move), jinja.NewCallable("leave", move)
	if o != nil {
		o.numbers = map[*jinja.Dict]int{}
		for i, message := range variables["messages"].AsList().Items {
			o.numbers[message.AsDict()] = i
		}
	}
}

func (o *owners) owner() int {
	if len(o.at) == 0 {
		return -1
	}
	return o.at[len(o.at)-1]
}

// turns returns the stretches of a conversation's text that each message owns, but for blank ones. There are
// none if the marks change the text.
func (p *program) turns(c Conversation, text string) map[int][]tokenizer.Span {
	marked, err := p.render(c, false, new(owners))
	turns, owner, offset := map[int][]tokenizer.Span{}, -1, 0
	for i, part := range strings.Split(marked, markEdge) {
		if i%2 == 1 {
			owner, err = strconv.Atoi(part)
			continue
		}
		if err != nil || !strings.HasPrefix(text[offset:], part) {
			return nil
		}
		if own := turns[owner]; len(own) > 0 && own[len(own)-1].End == offset {
			own[len(own)-1].End += len(part)
		} else if strings.Trim(part, space) != "" {
			turns[owner] = append(own, tokenizer.Span{Start: offset, End: offset + len(part)})
		}
		offset += len(part)
	}
	return turns
}

// said returns what the trained messages say: each one's turn, from after its header through its end token.
func (p *program) said(c Conversation, text string) (said []tokenizer.Span, err error) {
	turns := p.turns(c, text)
	for i, m := range c.Messages {
		if !m.Trained {
			continue
		}
		own := turns[i]
		if len(own) > 0 {
			turn := strings.TrimLeft(text[own[0].Start:own[0].End], space)
			if n := commonPrefix(turn, p.header); n > 0 {
				own[0].Start = own[0].End - len(turn) + n
			}
		} else if own, err = p.turnByPrefixes(c, i, text); err != nil {
			return nil, err
		}
		p.endAtToken(&own[len(own)-1], text)
		said = append(said, own...)
	}
	return said, nil
}

// turnByPrefixes is for a template that has no loop over the messages themselves.
func (p *program) turnByPrefixes(c Conversation, i int, text string) ([]tokenizer.Span, error) {
	asked, errAsked := p.render(Conversation{c.Messages[:i], c.Variables}, true, nil)
	answered, errAnswered := p.render(Conversation{c.Messages[:i+1], c.Variables}, false, nil)
	turn := tokenizer.Span{Start: commonPrefix(asked, text), End: commonPrefix(answered, text)}
	content := strings.TrimSpace(p.guard.Replace(c.Messages[i].Content))
	if errAsked != nil || errAnswered != nil || turn.Start < len(strings.TrimRight(asked[:len(asked)-min(len(asked), len(p.header))], space)) ||
		turn.Start >= turn.End || !strings.Contains(text[turn.Start:turn.End], content) {
		return nil, fmt.Errorf("does not show where the turn of message %d is", i)
	}
	return []tokenizer.Span{turn}, nil
}

// endAtToken drops the white space after a turn's last token. A turn that ends in no special token takes any that
// follows it, since that is where the model stops.
func (p *program) endAtToken(turn *tokenizer.Span, text string) {
	own, rest := strings.TrimRight(text[turn.Start:turn.End], space), strings.TrimLeft(text[turn.End:], space)
	if p.specialEnding(own) != "" {
		turn.End = turn.Start + len(own)
	} else if token := p.specialAt(rest); token != "" {
		turn.End = len(text) - len(rest) + len(token)
	}
}

// specialAt returns the special token that text starts with, or "".
func (p *program) specialAt(text string) (longest string) {
	for _, s := range p.special {
		if len(s) > len(longest) && strings.HasPrefix(text, s) {
			longest = s
		}
	}
	return longest
}

// specialEnding returns the special token that text ends with, or "".
func (p *program) specialEnding(text string) (longest string) {
	for _, s := range p.special {
		if len(s) > len(longest) && strings.HasSuffix(text, s) {
			longest = s
		}
	}
	return longest
}

// commonPrefix returns its length, which ends between characters.
func commonPrefix(a, b string) int {
	for i, char := range a {
		if !strings.HasPrefix(b[i:], string(char)) {
			return i
		}
	}
	return len(a)
}
