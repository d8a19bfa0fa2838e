package dataset

import (
	"bytes"
	"cmp"
	"fmt"
	"math"
	"slices"
	"strconv"
)

var (
	// lossMasks are zero where a token is not trained.
	lossMasks = []string{"completion_mask", "assistant_masks", "assistant_mask", "assistant_tokens_mask", "loss_mask"}
	// tokenKeys go with input_ids.
	tokenKeys = append([]string{"labels", "attention_mask", "position_ids", "seq_lengths", "shift_labels"}, lossMasks...)
)

// addIDs adds a record that is already tokenized, without its padding.
func (b *builder) addIDs(r record) error {
	ids, err := b.parseTokens("input_ids", r["input_ids"])
	if err := cmp.Or(err, r.refuse("is not read", "shift_labels")); err != nil {
		return err
	}
	lists := map[string][]int32{}
	for _, key := range tokenKeys {
		if absent(r[key]) || string(r[key]) == `""` {
			continue
		}
		if lists[key], err = b.parseTokens(key, r[key]); err != nil {
			return err
		}
		if n := len(lists[key]); n != len(ids) && key != "seq_lengths" {
			return fmt.Errorf("the row has %d input_ids but %d %s", len(ids), n, key)
		}
	}
	labels := lists["labels"]
	if labels == nil {
		labels = slices.Clone(ids)
	}
	for _, key := range lossMasks {
		for i, trained := range lists[key] {
			if trained == 0 {
				labels[i] = Ignore
			}
		}
	}
	first, end, err := unpadded(len(ids), lists["attention_mask"])
	if err != nil {
		return err
	}
	const packed = "says that the row is packed (give each document a row, and use --pack)"
	if len(lists["seq_lengths"]) > 1 {
		return r.refuse(packed, "seq_lengths")
	}
	for i, positions := first+1, lists["position_ids"]; positions != nil && i < end; i++ {
		if positions[i] != positions[i-1]+1 {
			return r.refuse(packed, "position_ids")
		}
	}
	if b.full() {
		return nil
	}
	kept := first + b.measure(end-first)
	return b.add(ids[first:kept], labels[first:kept])
}

// unpadded returns the bounds of the tokens that a mask, which may be nil, attends to.
func unpadded(length int, mask []int32) (first, end int, err error) {
	for end = length; mask != nil && end > 0 && mask[end-1] == 0; {
		end--
	}
	if first = max(0, slices.Index(mask, 1)); mask != nil && slices.Contains(mask[first:end], 0) {
		err = fmt.Errorf("attention_mask[%d] is 0 between tokens, but only padding at either end can be masked", first+slices.Index(mask[first:], 0))
	}
	return first, end, err
}

// parseTokens reads a valid JSON value that should be a list with a number for each token. encoding/json would
// take a null there for 0.
func (b *builder) parseTokens(key string, list field) (numbers []int32, err error) {
	if list = list.unquoted(); !list.isList() {
		return nil, fmt.Errorf("%s must be a list of numbers, not %.20s", key, list)
	}
	elements := bytes.TrimSpace(list[1 : len(list)-1])
	if len(elements) == 0 {
		return nil, nil
	}
	isMask, isToken := key == "attention_mask" || slices.Contains(lossMasks, key), key == "input_ids" || key == "labels"
	numbers = make([]int32, 0, 1+bytes.Count(elements, []byte(",")))
	for element := range bytes.SplitSeq(elements, []byte(",")) {
		element = bytes.TrimSpace(element)
		// Data frames write whole numbers as 1.0.
		n, err := strconv.ParseFloat(string(element), 64)
		if word := slices.Index([]string{"false", "true"}, string(element)); isMask && word >= 0 {
			n, err = float64(word), nil
		}
		switch {
		case err != nil || n != math.Trunc(n):
			return nil, fmt.Errorf("%s[%d] is %.20s, not a whole number", key, len(numbers), element)
		case isMask && n != 0 && n != 1:
			return nil, fmt.Errorf("%s[%d] is %.20s, but must be 0 or 1", key, len(numbers), element)
		case n == Ignore && key == "labels":
		case isToken && (n < 0 || n >= float64(b.Vocab)):
			return nil, fmt.Errorf("%s[%d] is %.20s, outside the model's vocabulary of %d", key, len(numbers), element, b.Vocab)
		}
		numbers = append(numbers, int32(n))
	}
	return numbers, nil
}
