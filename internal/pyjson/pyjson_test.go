package pyjson

import (
	"encoding/json"
	"testing"
)

func TestNumbersThatAreNotFinite(t *testing.T) {
	const python = `{"limits": [-Infinity, Infinity, NaN], "Text": "a \" NaN \\", "X": NaN}`
	standard := Standard([]byte("\uFEFF" + python))
	var text struct{ Text string }
	if err := json.Unmarshal(standard, &text); err != nil || text.Text != `a " NaN \` {
		t.Errorf("the text is %q (%v)", text.Text, err)
	}
	if json.Unmarshal(standard, new(struct{ X float64 })) == nil {
		t.Error("NaN was read as a number")
	}
	if got := string(Restore(standard)); got != python {
		t.Errorf("restored as %s", got)
	}
}
