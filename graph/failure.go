package graph

import (
	"strconv"
	"strings"
)

// Culprit marks where a failed Check's message shows the offending value.
const Culprit = "{}"

// Failure is the error of a Check that did not hold.
type Failure struct {
	Text    string
	Culprit int64
	Pos     *Pos // or nil
}

// NewFailure returns the error of a Check with the given text.
func NewFailure(text string, culprit int64, pos *Pos) *Failure {
	return &Failure{text, culprit, pos}
}

func (f *Failure) Error() string {
	return strings.Replace(f.Text, Culprit, strconv.FormatInt(f.Culprit, 10), 1)
}
