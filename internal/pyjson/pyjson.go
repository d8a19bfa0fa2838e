// Package pyjson lets encoding/json read the files that Python writes, in which a number may be
// Infinity, -Infinity or NaN.
package pyjson

import (
	"bytes"
	"regexp"
)

// mark begins the string that stands in for such a number.
const mark = `"\u0000`

var (
	stringOrNumber = regexp.MustCompile(`"(?:[^"\\]|\\.)*"|-?Infinity|NaN`)
	standIn        = regexp.MustCompile(regexp.QuoteMeta(mark) + `(-?Infinity|NaN)"`)
)

// Standard returns data with a string for each number that is not finite, and with no byte order mark.
// So a field that holds one can be passed over, and fails to decode as a number. Lines keep their numbers.
func Standard(data []byte) []byte {
	return stringOrNumber.ReplaceAllFunc(bytes.TrimPrefix(data, []byte("\uFEFF")), func(token []byte) []byte {
		if token[0] == '"' {
			return token
		}
		return []byte(mark + string(token) + `"`)
	})
}

// Restore puts back the numbers that [Standard] replaced.
func Restore(data []byte) []byte { return standIn.ReplaceAll(data, []byte("$1")) }
