package dataset

import (
	"fmt"
	"slices"
	"strings"
	"testing"
)

var options = Options{Vocab: 256, Seq: 4, Bytes: true}

func wantBatch(t *testing.T, got, want Batch) {
	t.Helper()
	if fmt.Sprint(got) != fmt.Sprint(want) {
		t.Errorf("got %+v, want %+v", got, want)
	}
}

func batch(d *Dataset, n, rows int) Batch {
	d.batch = rows
	b, _ := d.Batch(n)
	return b
}

func mustRead(t *testing.T, name, contents string) *Dataset {
	t.Helper()
	d, err := Read(name, strings.NewReader(contents), options)
	if err != nil {
		t.Fatal(err)
	}
	return d
}

func TestRowsAreCutPaddedAndRepeated(t *testing.T) {
	d := mustRead(t, "d.jsonl", `{"input_ids":[1,2,3,4,5,6]}
{"input_ids":[7,8,9],"labels":[7,-100,9]}
{"input_ids":[]}
`)
	const x = Ignore
	wantBatch(t, batch(d, 0, 2), Batch{2, 4, []int64{1, 2, 3, 4, 7, 8, 9, 0}, []int64{2, 3, 4, x, x, 9, x, x}, 4})
	wantBatch(t, batch(d, 2, 1), Batch{1, 1, []int64{0}, []int64{x}, 0})
	if b := batch(d, 0, 7); b.Tokens != 3*3+2*1 {
		t.Errorf("a batch longer than the file has %d targets", b.Tokens)
	}
}

func TestJSONLinesAsPeopleSaveThem(t *testing.T) {
	const first, second = `{"input_ids":[1,2]}`, `{"input_ids":[3,4]}`
	for name, contents := range map[string]string{
		"no final newline": first + "\n" + second,
		"BOM and CRLF":     "\ufeff" + first + "\r\n" + second + "\r\n",
		"joined files":     "\ufeff" + first + "\n\ufeff" + second + "\n",
		"blank lines":      "\n \n" + first + "\n\n" + second + "\n\n",
		"extra keys":       `{"id":"a","text":{"b":[]},"input_ids":[1,2],"labels":null}` + "\n" + second,
		"spaces, floats":   ` { "input_ids" : [ 1.0 , 2e0 ] } ` + "\n" + second,
	} {
		t.Run(name, func(t *testing.T) {
			wantBatch(t, batch(mustRead(t, "data.txt", contents), 0, 2), Batch{2, 2, []int64{1, 2, 3, 4}, []int64{2, Ignore, 4, Ignore}, 2})
		})
	}
}

func TestVeryLongLine(t *testing.T) {
	d := mustRead(t, "d.jsonl", `{"input_ids":[`+strings.Repeat("10,", 1<<20)+`1]}`)
	if b := batch(d, 0, 1); !slices.Equal(b.IDs, []int64{10, 10, 10, 10}) {
		t.Errorf("got %v", b.IDs)
	}
}

func TestTextIsBytes(t *testing.T) {
	for _, text := range []string{"ab\né!", "\ufeffab\r\né!"} {
		wantBatch(t, batch(mustRead(t, "d.txt", text), 0, 2),
			Batch{2, 4, []int64{'a', 'b', '\n', 0xc3, 0xa9, '!', 0, 0}, []int64{'b', '\n', 0xc3, Ignore, '!', Ignore, Ignore, Ignore}, 4})
	}
	_, err := Read("d.txt", strings.NewReader("words"), Options{Vocab: 512, Seq: 4})
	if err == nil || !strings.Contains(err.Error(), "token ids") {
		t.Errorf("text for a model with a tokenizer gave %v", err)
	}
}

func TestBadData(t *testing.T) {
	const good = `{"input_ids":[1,2]}` + "\n\n"
	for _, c := range []struct{ name, contents, want string }{
		{"d.txt", "", "d.txt: the file is empty"},
		{"d.jsonl", "\ufeff \r\n", "d.jsonl: the file is empty"},
		{"d.txt", "a", "d.txt: the text has one token"},
		{"d.jsonl", `{"input_ids":[1]}`, "d.jsonl: no row has more than one token"},
		{"d.txt", "\x1f\x8b\x08\x00\x00", "d.txt: the file is binary"},
		{"d.jsonl", "\xff\xfe{\x00", "d.jsonl: the file is in UTF-16"},
		{"d", "[\n" + good + "]", "d:1: this is a JSON array"},
		{"d.jsonl", "ids\n", `d.jsonl:1: each line must be one JSON object, but this one starts with "ids"`},
		{"d", good + `{"input_ids":[1,`, "d:3: each line must be one whole JSON object"},
		{"d", good + `{"ids":[1,2]}`, "d:3: the row has no input_ids"},
		{"d", good + `{"text":"a"}`, "d:3: the row has text but no input_ids"},
		{"d", good + `{"input_ids":"1 2"}`, "d:3: input_ids must be a list"},
		{"d", good + `{"input_ids":[1,null]}`, "d:3: input_ids[1] is null"},
		{"d", good + `{"input_ids":[1,2.5]}`, "d:3: input_ids[1] is 2.5"},
		{"d", good + `{"input_ids":[[1,2]]}`, "d:3: input_ids[0] is [1"},
		{"d", good + `{"input_ids":[1,-100]}`, "d:3: input_ids[1] is -100, outside"},
		{"d", good + `{"input_ids":[1,1,1,1,1,256]}`, "d:3: input_ids[5] is 256, outside the model's vocabulary of 256"},
		{"d", good + `{"input_ids":[1,2],"labels":[1,-1]}`, "d:3: labels[1] is -1, outside"},
		{"d", good + `{"input_ids":[1,2],"labels":[2]}`, "d:3: the row has 2 input_ids but 1 labels"},
	} {
		if _, err := Read(c.name, strings.NewReader(c.contents), options); err == nil || !strings.HasPrefix(err.Error(), c.want) {
			t.Errorf("%q: got error %v, want %s", c.contents, err, c.want)
		}
	}
}
