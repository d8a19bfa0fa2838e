package dataset

import (
	"bytes"
	"fmt"
	"math"
	"strconv"
)

// addIDs adds a record that is already tokenized.
func (b *builder) addIDs(r record) error {
	ids, idCount, err := b.parseTokens("input_ids", r.IDs)
	if err != nil {
		return err
	}
	labels, labelCount := ids, idCount
	if !absent(r.Labels) {
		labels, labelCount, err = b.parseTokens("labels", r.Labels)
	}
	switch {
	case err != nil:
		return err
	case labelCount != idCount:
		return fmt.Errorf("the row has %d input_ids but %d labels", idCount, labelCount)
	case b.full():
		return nil
	}
	return b.add(ids, labels)
}

// parseTokens checks every element of a valid JSON value that should be a list of
// token ids. It returns the first Seq of them, and how many there are.
func (b *builder) parseTokens(key string, list []byte) (kept []int32, count int, err error) {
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
		case id < 0 || id >= float64(b.Vocab):
			return nil, 0, fmt.Errorf("%s[%d] is %.20s, outside the model's vocabulary of %d", key, count, element, b.Vocab)
		}
		if count++; count <= b.Seq {
			kept = append(kept, int32(id))
		}
	}
	return kept, count, nil
}
