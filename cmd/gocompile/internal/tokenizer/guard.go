package tokenizer

import (
	"maps"
	"slices"
	"sort"
	"strings"
)

// A guard is a noncharacter that stands inside the spelling of a token, and keeps it from becoming that token.
// Followed by literalGuard, it stands for itself.
const guard, literalGuard = "\ufdd0", "\ufdd1"

var unguard = strings.NewReplacer(guard+literalGuard, guard, guard, "")

// NewGuard returns a replacer after which, for [Tokenizer.EncodeGuarded], the given spellings are ordinary text.
func NewGuard(spellings []string) *strings.Replacer {
	pairs := []string{guard, guard + literalGuard}
	for _, spelling := range slices.SortedFunc(slices.Values(spellings), func(a, b string) int { return len(b) - len(a) }) {
		pairs = append(pairs, spelling, strings.Join(strings.Split(spelling, ""), guard))
	}
	return strings.NewReplacer(pairs...)
}

// Unguard is the inverse of a guard.
func Unguard(text string) string { return unguard.Replace(text) }

// IsGuard reports whether a character is one that [NewGuard] adds.
func IsGuard(char rune) bool { return string(char) == guard }

// Added lists the spellings of the added tokens that are special, and of the others.
func (t *Tokenizer) Added() (special, ordinary []string) {
	for _, spelling := range slices.Sorted(maps.Keys(t.named)) {
		if t.named[spelling].Special {
			special = append(special, spelling)
		} else {
			ordinary = append(ordinary, spelling)
		}
	}
	return special, ordinary
}

// ID returns that of an added token.
func (t *Tokenizer) ID(spelling string) (id int32, ok bool) {
	if token := t.named[spelling]; token != nil {
		return token.ID, true
	}
	return 0, false
}

// A Span is the bytes of a text from Start up to End.
type Span struct{ Start, End int }

// EncodeGuarded returns the ids of a text that has guards, without Begin, and which of them overlap a span.
func (t *Tokenizer) EncodeGuarded(text string, spans []Span) (ids []int32, within []bool) {
	// What comes before an added token has no bearing on what follows, so encoding can start again at each.
	type restart struct{ offset, tokens int }
	restarts := []restart{{}}
	unguarded := func(text string, at place) { t.split(unguard.Replace(text), at) }
	ids = t.run(nil, text, atStart, unguarded, func(offset int) { restarts = append(restarts, restart{offset, len(t.out)}) })

	// before counts the tokens that end by an offset, and says whether the next one starts there.
	before := func(offset int) (n int, exact bool) {
		from := restarts[sort.Search(len(restarts), func(i int) bool { return restarts[i].offset > offset })-1]
		n = from.tokens
		for _, id := range t.run(nil, text[from.offset:offset], atStart, unguarded, nil) {
			if n == len(ids) || ids[n] != id {
				return n, false
			}
			n++
		}
		return n, true
	}
	within = make([]bool, len(ids))
	for _, span := range spans {
		first, _ := before(min(span.Start, len(text)))
		end, exact := before(min(span.End, len(text)))
		if !exact {
			end++
		}
		for i := first; i < min(end, len(ids)); i++ {
			within[i] = true
		}
	}
	return ids, within
}
