package dataset

import "encoding/json"

// This file has the rules by which runs that began in version 1 of the training state read their data. Their
// checkpoints depend on it: it must never change.

// legacyObject leaves of a JSON object what those runs saw. Of keys that differ only in case, that is the last.
func legacyObject(data []byte) []byte {
	var seen struct {
		IDs        field `json:"input_ids,omitempty"`
		Labels     field `json:"labels,omitempty"`
		Messages   field `json:"messages,omitempty"`
		Prompt     field `json:"prompt,omitempty"`
		Completion field `json:"completion,omitempty"`
		Text       field `json:"text,omitempty"`
	}
	if json.Unmarshal(data, &seen) != nil {
		return data
	}
	for _, list := range []*field{&seen.Messages, &seen.Prompt, &seen.Completion} {
		var messages []struct {
			Role    field `json:"role"`
			Content field `json:"content"`
		}
		if list.isList() && json.Unmarshal(*list, &messages) == nil {
			*list, _ = json.Marshal(messages) // they came from JSON
		}
	}
	data, _ = json.Marshal(seen)
	return data
}

// packInOrder starts a new row whenever the next document does not fit.
func packInOrder(documents, rows *rowStore, seq int) error {
	var row []token
	for i := range documents.count {
		document, err := documents.get(i)
		if err == nil && len(row)+len(document) > seq {
			err, row = rows.add(row), row[:0]
		}
		if err != nil {
			return err
		}
		row = append(row, document...)
	}
	if len(row) == 0 {
		return nil
	}
	return rows.add(row)
}
