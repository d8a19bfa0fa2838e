package dataset

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"strconv"
)

// A lineError is a fault in one line of a file, counted from 1.
type lineError struct {
	line int
	err  error
}

func (e *lineError) Error() string { return fmt.Sprintf("line %d: %v", e.line, e.err) }

// jsonRow is one line. Its lists stay undecoded because encoding/json would take
// a null among them for 0, and would hold all of a list that is about to be cut.
type jsonRow struct {
	IDs    json.RawMessage `json:"input_ids"`
	Labels json.RawMessage `json:"labels"`

	Text     json.RawMessage `json:"text"`
	Prompt   json.RawMessage `json:"prompt"`
	Messages json.RawMessage `json:"messages"`
}

func readJSONLines(r *bufio.Reader, opts Options) (*Dataset, error) {
	var rows []row
	longest := 0
	for number, more := 1, true; more; number++ {
		line, err := r.ReadBytes('\n')
		if more = err == nil; !more && !errors.Is(err, io.EOF) {
			return nil, err
		}
		// Files that were joined end to end have a byte-order mark at each joint.
		if line = bytes.TrimSpace(bytes.TrimPrefix(line, utf8Mark)); len(line) == 0 {
			continue
		}
		parsed, err := parseRow(line, opts)
		if err != nil {
			return nil, &lineError{number, err}
		}
		rows, longest = append(rows, parsed), max(longest, len(parsed.ids))
	}
	if longest < 2 {
		return nil, errors.New("no row has more than one token, so there is nothing to predict")
	}
	return &Dataset{rows: len(rows), row: func(i int) row { return rows[i] }}, nil
}

func parseRow(line []byte, opts Options) (row, error) {
	switch {
	case line[0] == '[':
		return row{}, errors.New(`this is a JSON array, but each line must be one object, as in {"input_ids":[1,2,3]}`)
	case line[0] != '{':
		return row{}, fmt.Errorf("each line must be one JSON object, but this one starts with %.20q", line)
	}
	var fields jsonRow
	if err := json.Unmarshal(line, &fields); err != nil {
		if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
			err = fmt.Errorf("%w at byte %d", err, syntax.Offset)
		}
		return row{}, fmt.Errorf("each line must be one whole JSON object: %w", err)
	}
	if absent(fields.IDs) {
		if !absent(fields.Text) || !absent(fields.Prompt) || !absent(fields.Messages) {
			return row{}, errors.New("the row has text but no input_ids, and rows cannot be tokenized yet")
		}
		return row{}, errors.New("the row has no input_ids")
	}

	ids, idCount, err := parseTokens("input_ids", fields.IDs, opts)
	if err != nil || absent(fields.Labels) {
		return row{ids, ids}, err
	}
	labels, labelCount, err := parseTokens("labels", fields.Labels, opts)
	if err == nil && labelCount != idCount {
		err = fmt.Errorf("the row has %d input_ids but %d labels", idCount, labelCount)
	}
	return row{ids, labels}, err
}

func absent(field json.RawMessage) bool { return len(field) == 0 || string(field) == "null" }

// parseTokens checks every element of a valid JSON value that should be a list of
// token ids. It returns the first opts.Seq of them, and how many there are.
func parseTokens(key string, list []byte, opts Options) (kept []int32, count int, err error) {
	if list[0] != '[' {
		return nil, 0, fmt.Errorf("%s must be a list of token ids, not %.20s", key, list)
	}
	elements := bytes.TrimSpace(list[1 : len(list)-1])
	if len(elements) == 0 {
		return nil, 0, nil
	}
	for element := range bytes.SplitSeq(elements, []byte(",")) {
		element = bytes.TrimSpace(element)
		// Data frames write whole numbers as 1.0.
		id, err := strconv.ParseFloat(string(element), 64)
		switch {
		case err != nil || id != math.Trunc(id):
			return nil, 0, fmt.Errorf("%s[%d] is %.20s, not a token id", key, count, element)
		case id == Ignore && key == "labels":
		case id < 0 || id >= float64(opts.Vocab):
			return nil, 0, fmt.Errorf("%s[%d] is %.20s, outside the model's vocabulary of %d", key, count, element, opts.Vocab)
		}
		if count++; count <= opts.Seq {
			kept = append(kept, int32(id))
		}
	}
	return kept, count, nil
}
