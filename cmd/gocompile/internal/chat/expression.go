package chat

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode"
)

var (
	keywords = []string{"and", "or", "not", "in", "is", "if", "elif", "else", "for", "set"}
	// The library's filters of these names take only a list, and some of them pass over their arguments.
	withNoArguments = []string{"unique", "min", "max", "sum"}
	overItems       = append([]string{"first", "last", "join", "select", "reject", "selectattr", "rejectattr"}, withNoArguments...)
	divisions       = map[string]string{"%": "remainder", "//": "quotient"}
)

func isName(word string) bool {
	return (word[0] == '_' || unicode.IsLetter([]rune(word)[0])) && !slices.Contains(keywords, word)
}

func isLiteral(word string) bool { return len(word) > 1 && (word[0] == '\'' || word[0] == '"') }

func endsOperand(word string) bool {
	return isName(word) || isLiteral(word) || strings.ContainsAny(word[:1], ")]0123456789")
}

// pythonic joins a tag's tokens. It rewrites, or refuses, what the library computes in a way of its own:
//
//	a.b.split(',', 1) | trim   becomes   __split(a.b)(',', 1) | __trim
//	(i - 1) % 2                becomes   (i - 1) | __remainder(2)
func pythonic(words []string) (string, error) {
	out, closing := make([]string, len(words)), make([]string, len(words))
	for i, word := range words {
		if out[i] = word; isLiteral(word) {
			out[i] = plainEscapes(word)
		}
	}
	start, outer := 0, []int(nil) // of the operand so far, and of those whose brackets are open
	at := func(i int) string {
		if i < 0 || i >= len(words) {
			return "?"
		}
		return words[i]
	}
	for i, word := range words {
		before := at(i - 1)
		switch {
		case word == "(" || word == "[" || word == "{":
			if !endsOperand(before) {
				start = i
			}
			outer = append(outer, start)
		case (word == ")" || word == "]" || word == "}") && len(outer) > 0:
			start, outer = outer[len(outer)-1], outer[:len(outer)-1]
		case before == "." && at(i+1) == "(" && methods[word] != nil:
			out[start], out[i-1], out[i] = methodPrefix+word+"("+out[start], ")", ""
		case before == "|" && filters()[word] != nil:
			out[i] = ownPrefix + word
		case before == "|" && slices.Contains(overItems, word):
			byAttribute := strings.HasSuffix(word, "attr")
			if byAttribute && strings.Contains(at(i+2), ".") || slices.Contains(withNoArguments, word) && at(i+1) == "(" && at(i+2) != ")" {
				return "", fmt.Errorf("%s is not supported with these arguments", word)
			}
			if out[i] = ownPrefix + "list | " + word; byAttribute && at(i+3) == ")" {
				out[i+3] = ", 'truthy')"
			}
		case word == "sequence" && (before == "is" || before == "not" && at(i-2) == "is"):
			out[i] = "iterable"
		case word == "%" && isLiteral(before):
			return "", errors.New("formatting with % is not supported")
		case word == "**":
			return "", errors.New("** is not supported")
		case divisions[word] != "":
			left := beyondOperand(words, i, -1)
			if at(left) == "*" || at(left) == "/" || at(left) == "-" && !endsOperand(at(left-1)) || at(i+1) == "-" {
				return "", fmt.Errorf("%s is supported here with parentheses around its operands", word)
			}
			out[i] = "| " + ownPrefix + divisions[word] + "("
			closing[beyondOperand(words, i, 1)-1] = " )"
		case word != "." && before != ".":
			start = i
		}
	}
	var code strings.Builder
	for i, word := range out {
		if word != "." && at(i-1) != "." {
			code.WriteByte(' ')
		}
		code.WriteString(word + closing[i])
	}
	return code.String(), nil
}

// beyondOperand returns the position of the first token past the operand on one side of an operator. The side is -1 or 1.
func beyondOperand(words []string, operator, side int) int {
	i := operator + side
	for depth := 0; i >= 0 && i < len(words); i += side {
		switch word := words[i]; {
		case strings.Contains("([{", word):
			depth += side
		case strings.Contains(")]}", word):
			depth -= side
		case depth == 0 && !isName(word) && !isLiteral(word) && !strings.ContainsAny(word[:1], ".|0123456789"):
			return i
		}
		if depth < 0 {
			break
		}
	}
	return i
}

// plainEscapes replaces a string's escapes that the library does not know, such as \u00e9, by their characters.
func plainEscapes(literal string) string {
	var out strings.Builder
	for literal != "" {
		char, _, rest, err := strconv.UnquoteChar(literal, 0)
		switch {
		case literal[0] != '\\':
			out.WriteByte(literal[0])
			rest = literal[1:]
		case err != nil:
			out.WriteString(literal[:2])
			rest = literal[2:]
		case char == '\n':
			out.WriteString(`\n`)
		case strings.ContainsRune(`\'"`, char):
			out.WriteString(`\` + string(char))
		default:
			out.WriteRune(char)
		}
		literal = rest
	}
	return out.String()
}
