package dataset

import (
	"bytes"
	"errors"
	"io"
)

// errNeedsIDs is the answer to text that would need a tokenizer.
var errNeedsIDs = errors.New(`text cannot be tokenized for this model yet: give JSON lines of token ids, as in {"input_ids":[1,2,3]}`)

// readText takes each byte as a token, and cuts the text into rows of opts.Seq.
func readText(r io.Reader, opts Options) (*Dataset, error) {
	if !opts.Bytes {
		return nil, errNeedsIDs
	}
	text, err := io.ReadAll(r)
	if err != nil {
		return nil, err
	}
	text = bytes.ReplaceAll(text, []byte("\r\n"), []byte("\n"))
	if len(text) < 2 {
		return nil, errors.New("the text has one token, so there is nothing to predict")
	}
	// A last byte that would be alone in its row has no target, and is left out.
	rows := (len(text)-2)/opts.Seq + 1
	return &Dataset{rows: rows, row: func(i int) row {
		rest := text[i*opts.Seq:]
		ids := make([]int32, min(opts.Seq, len(rest)))
		for j := range ids {
			ids[j] = int32(rest[j])
		}
		return row{ids, ids}
	}}, nil
}
