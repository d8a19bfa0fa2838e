package dataset

import (
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/iotest"

	"golang.org/x/text/encoding/unicode"

	"github.com/gocompile/gocompile/cmd/gocompile/internal/chat"
	"github.com/gocompile/gocompile/cmd/gocompile/internal/tokenizer"
)

var options = Options{
	Vocab: 256, Seq: 4, Batch: 2, Bytes: true, Warn: func(string) {},
	Tokenizer: func() (*tokenizer.Tokenizer, error) { return tokenizer.Bytes(), nil },
	Chat:      func() (*chat.Chat, error) { return nil, chat.ErrNoTemplate },
}

// everything is a template that writes all that it is given.
const everything = `{{ tools | tojson if tools }}{{ enable_thinking }}{% for m in messages %}<s>{{ m.role }}
{{ m.content }}{{ m.tool_calls | tojson if m.tool_calls }}</s>{% endfor %}{{ '<s>assistant\n' if add_generation_prompt }}`

// withTokenizer returns options for one of package tokenizer's test files.
func withTokenizer(t testing.TB, name string, seq int) Options {
	opts := options
	opts.Vocab, opts.Seq, opts.Bytes = 512, seq, false
	opts.Tokenizer = sync.OnceValues(func() (*tokenizer.Tokenizer, error) {
		data, err := os.ReadFile("../tokenizer/testdata/" + name + ".json")
		if err != nil {
			return nil, err
		}
		return tokenizer.Parse(data)
	})
	opts.Chat = sync.OnceValues(func() (*chat.Chat, error) {
		words, _ := opts.Tokenizer() // opening the template fails too
		template, err := chat.BuiltIn(words)
		if name == "qwen3" {
			template, err = chat.Template{Source: everything}, nil
		}
		if err != nil {
			return nil, err
		}
		c, err := chat.Open(template, words)
		if err == nil {
			t.Cleanup(c.Close)
		}
		return c, err
	})
	return opts
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantBatch(t *testing.T, got, want Batch) {
	t.Helper()
	if fmt.Sprint(got) != fmt.Sprint(want) {
		t.Errorf("got %+v, want %+v", got, want)
	}
}

func batch(t *testing.T, d *Dataset, first, rows int) Batch {
	t.Helper()
	b, err := d.batch(first, rows)
	check(t, err)
	return b
}

func readWith(t *testing.T, opts Options, name, contents string) *Dataset {
	t.Helper()
	d, err := Read(name, strings.NewReader(contents), opts)
	check(t, err)
	t.Cleanup(d.Close)
	return d
}

func mustRead(t *testing.T, name, contents string) *Dataset {
	t.Helper()
	return readWith(t, options, name, contents)
}

func TestRowsAreCutPaddedAndRepeated(t *testing.T) {
	d := mustRead(t, "d.jsonl", `{"input_ids":[1,2,3,4,5,6]}
{"input_ids":[7,8,9],"labels":[7,-100,9]}
{"input_ids":[]}
`)
	const x = Ignore
	wantBatch(t, batch(t, d, 0, 2), Batch{2, 4, []int64{1, 2, 3, 4, 7, 8, 9, 0}, []int64{2, 3, 4, x, x, 9, x, x}, 4, nil, []int{4, 3}})
	wantBatch(t, batch(t, d, 2, 1), Batch{1, 1, []int64{0}, []int64{x}, 0, nil, []int{0}})
	if b := batch(t, d, 0, 7); b.Tokens != 3*3+2*1 {
		t.Errorf("a batch longer than the file has %d targets", b.Tokens)
	}
}

func TestJSONLinesAsPeopleSaveThem(t *testing.T) {
	const first, second = `{"input_ids":[1,2]}`, `{"input_ids":[3,4]}`
	for name, contents := range map[string]string{
		"no final newline":  first + "\n" + second,
		"BOM and CRLF":      "\ufeff" + first + "\r\n" + second + "\r\n",
		"joined files":      "\ufeff" + first + "\n\ufeff" + second + "\n",
		"blank lines":       "\n \n" + first + "\n\n" + second + "\n\n",
		"extra keys":        `{"id":"a","text":{"b":[]},"input_ids":[1,2],"labels":null}` + "\n" + second,
		"CR alone":          first + "\r" + second + "\r",
		"an array":          "[" + first + "," + second + "]",
		"an indented array": "[\n  {\n    \"note\": \"}\\\"\",\n    \"input_ids\": [\n 1,\n 2\n ]\n  },\n  " + second + "\n]\n",
		"UTF-16":            inUTF16(unicode.LittleEndian, unicode.UseBOM, first+"\r\n"+second),
		"big-endian":        inUTF16(unicode.BigEndian, unicode.UseBOM, first+"\n"+second),
		"other case":        `{"Input_IDs":[1,2]} {"input_ids":[3,4],"INPUT_IDS":[5]}`,
		"spaces, floats":    ` { "input_ids" : [ 1.0 , 2e0 ] } ` + "\n" + second,
	} {
		t.Run(name, func(t *testing.T) {
			wantBatch(t, batch(t, mustRead(t, "data.txt", contents), 0, 2), Batch{2, 2, []int64{1, 2, 3, 4}, []int64{2, Ignore, 4, Ignore}, 2, nil, []int{2, 2}})
		})
	}
}

func TestVeryLongLine(t *testing.T) {
	d := mustRead(t, "d.jsonl", `{"input_ids":[`+strings.Repeat("10,", 1<<20)+`1]}`)
	if b := batch(t, d, 0, 1); !slices.Equal(b.IDs, []int64{10, 10, 10, 10}) {
		t.Errorf("got %v", b.IDs)
	}
}

func TestTextIsBytes(t *testing.T) {
	for _, text := range []string{"ab\né!", "\ufeffab\r\né!\r\n\r\n", inUTF16(unicode.LittleEndian, unicode.UseBOM, "ab\né!\n")} {
		wantBatch(t, batch(t, mustRead(t, "d.txt", text), 0, 2),
			Batch{2, 4, []int64{'a', 'b', '\n', 0xc3, 0xa9, '!', 0, 0}, []int64{'b', '\n', 0xc3, Ignore, '!', Ignore, Ignore, Ignore}, 4, nil, []int{4, 2}})
	}
}

func inUTF16(order unicode.Endianness, mark unicode.BOMPolicy, text string) string {
	encoded, _ := unicode.UTF16(order, mark).NewEncoder().String(text)
	return encoded
}

func TestLineEndsAcrossBuffers(t *testing.T) {
	for shift := range 8 {
		text := strings.Repeat("a", bufferBytes-shift) + "🙂\r\n\r\n" + strings.Repeat("é\r\n", bufferBytes) + strings.Repeat("\r\n", 2*bufferBytes) + "z"
		got, err := io.ReadAll(newValidReader(newLineReader(iotest.HalfReader(strings.NewReader(text + "\r\n")))))
		if err != nil || string(got) != strings.ReplaceAll(text, "\r", "") {
			t.Errorf("shifted by %d, the text has changed (%v)", shift, err)
		}
	}
}

// targets spells out what a batch trains, with | for each end token.
func targets(t *testing.T, opts Options, b Batch, end int32) string {
	t.Helper()
	tokens, err := opts.Tokenizer()
	check(t, err)
	var out strings.Builder
	d := tokens.NewDecoder()
	for _, target := range b.Targets {
		if out.WriteString(d.Next(int32(target))); int32(target) == end {
			out.WriteString("|")
		}
	}
	return out.String()
}

func TestWhatEachFormTrains(t *testing.T) {
	const user, assistant = `{"role":"user","content":"Why?"}`, `{"role":"assistant","content":[{"type":"text","text":"So."}]}`
	for _, c := range []struct {
		tokenizer, record, want string
		end                     int32
	}{
		{"llama2", `{"text":"It is so.","id":7}`, "It is so.|", 2},
		{"llama2", `{"text":"<s>It is so.</s>"}`, "It is so.|", 2},
		{"llama2", `<s>It is so.`, "It is so.", 2},
		{"llama2", `{"prompt":"Why? It","completion":"'s so.","text":"all"}`, "'s so.|", 2},
		{"llama3", `{"prompt":"Why?","completion":" So."}`, " So.|", 401},
		{"llama3", `{"prompt":"Why?","messages":[` + user + "," + assistant + "," + user + "," + assistant + `]}`, "So.|So.|", 404},
		{"llama4", `{"prompt":[` + user + "," + assistant + "," + user + `],"completion":[` + assistant + `]}`, "So.|", 404},
	} {
		opts := withTokenizer(t, c.tokenizer, 128)
		b := batch(t, readWith(t, opts, "d", c.record), 0, 1)
		if got := targets(t, opts, b, c.end); got != c.want || b.IDs[0] == b.IDs[1] || b.IDs[b.Width-1] == b.IDs[b.Width-2] {
			t.Errorf("%s trains %q of %v, want %q", c.record, got, b.IDs, c.want)
		}
	}
}

func TestEveryTokenOfALongTextIsTrained(t *testing.T) {
	text := strings.Repeat("It is so, été.\n", 20) + "End"
	opts := withTokenizer(t, "llama2", 8)
	opts.Pack = true
	for contents, want := range map[string]string{text: text, fmt.Sprintf(`{"text":%q}`, text): text + "|"} {
		d := readWith(t, opts, "d", contents)
		b := batch(t, d, 0, d.Rows())
		if got := targets(t, opts, b, 2); got != want || b.IDs[8] != 1 {
			t.Errorf("the rows train %q, and the second starts with %d", got, b.IDs[8])
		}
	}
	_, err := Read("d", strings.NewReader("a\nb\ncaf\xe9 au lait"), opts)
	if err == nil || !strings.HasPrefix(err.Error(), "d:3: the text is not UTF-8") {
		t.Errorf("Latin-1 gave %v", err)
	}
}

func TestCutExamplesAreCounted(t *testing.T) {
	var warnings []string
	opts := options
	opts.Warn = func(message string) { warnings = append(warnings, message) }
	readWith(t, opts, "d", `{"text":"abc"} {"text":"abcd"} {"text":" "} {"prompt":"abcd","completion":"e"}`)
	if len(warnings) != 2 || !strings.HasSuffix(warnings[0], "2 of 3 examples") || !strings.HasSuffix(warnings[1], "1 of 3 examples") {
		t.Errorf("got %q", warnings)
	}
}

func TestExamplesWithNoTargetAtAllAreRefused(t *testing.T) {
	_, err := Read("d", strings.NewReader(`{"prompt":"abcd","completion":"e"} {"prompt":"fghij","completion":"k"}`), options)
	if err == nil || !strings.Contains(err.Error(), "of 2 examples, none has a completion") {
		t.Errorf("got %v", err)
	}
}

func TestPacking(t *testing.T) {
	opts := options
	opts.Pack, opts.Seq = true, 5
	d := readWith(t, opts, "d", `{"input_ids":[1,2]} {"input_ids":[3,4,5],"labels":[3,-100,9]} {"input_ids":[6,7]} {"input_ids":[1,2,3,4,5,6]}`)
	const x = Ignore
	wantBatch(t, batch(t, d, 0, 2), Batch{2, 5,
		[]int64{1, 2, 3, 4, 5, 6, 7, 0, 0, 0}, []int64{2, x, x, 9, x, 7, x, x, x, x}, 3, []int64{0, 1, 0, 1, 2, 0, 1, 0, 0, 0}, []int{5, 2}})
	var rows []int
	for b, err := range d.Epoch {
		check(t, err)
		rows = append(rows, b.Rows)
	}
	if !slices.Equal(rows, []int{2, 1}) {
		t.Errorf("an epoch has micro-batches of %v rows", rows)
	}
}

func TestShuffleIsANewOrderInEachEpoch(t *testing.T) {
	order := func(n int, seed uint64, epoch int) (rows []int) {
		for i := range n {
			rows = append(rows, shuffled(i, n, seed, epoch))
		}
		return rows
	}
	for _, n := range []int{1, 2, 63, 64, 65, 1000} {
		rows := order(n, 0, 0)
		if sorted := slices.Compact(slices.Sorted(slices.Values(rows))); len(sorted) != n || sorted[n-1] != n-1 {
			t.Errorf("%v is no order of %d rows", rows, n)
		}
		if n > 2 && (slices.IsSorted(rows) || slices.Equal(rows, order(n, 1, 0)) || slices.Equal(rows, order(n, 0, 1))) {
			t.Errorf("the order of %d rows does not follow the seed and the epoch", n)
		}
	}
	if got := order(1000, 7, 2)[:4]; !slices.Equal(got, []int{63, 944, 7, 225}) {
		t.Errorf("the order that checkpoints depend on is now %v", got)
	}
}

func TestRowsBeyondThoseNeededAreOnlyChecked(t *testing.T) {
	opts, contents := options, strings.Repeat(`{"text":"ab"} {"text":"c"} {"input_ids":[1,2,3]}`+"\n", 3000)
	for _, opts.Pack = range []bool{false, true} {
		opts.Needed = 0
		whole := readWith(t, opts, "d", contents)
		opts.Needed = 3
		part := readWith(t, opts, "d", contents)
		if wantBatch(t, batch(t, part, 0, 6), batch(t, whole, 0, 6)); part.Rows() == whole.Rows() || part.SHA256 != whole.SHA256 {
			t.Errorf("%d rows were kept", part.Rows())
		}
		if _, err := Read("d", strings.NewReader(contents+`{"text":1}`), opts); err == nil || !strings.HasPrefix(err.Error(), "d:3001:") {
			t.Errorf("a bad last line gave %v", err)
		}
	}
}

func TestRowsOutgrowMemory(t *testing.T) {
	var rows rowStore
	defer rows.close()
	row := func(i int) []token {
		return slices.Repeat([]token{{int32(i), Ignore, true}, {1 << 21, int32(i), false}}, 1000)
	}
	for i := 0; rows.tokens.size() < spoolBytes*5/4; i++ {
		check(t, rows.add(row(i)))
	}
	for i := range rows.count {
		if got, err := rows.get(i); err != nil || !slices.Equal(got, row(i)) {
			t.Fatalf("row %d has changed (%v)", i, err)
		}
	}
	if len(rows.tokens.latest) > spoolBytes/2 {
		t.Errorf("%d bytes are in memory", len(rows.tokens.latest))
	}
}

func FuzzRead(f *testing.F) {
	for _, seed := range []string{
		"some\r\ntext", "\xff\xfea\x00b\x00", `[{"input_ids":[1,2],"labels":[-100,3]},{"text":"a\"}"}]`,
		`{"prompt":"a","completion":"b"}` + "\n" + `{"messages":[{"role":"assistant","content":[{"type":"text","text":"c"}]}]}`,
	} {
		f.Add(seed, true)
	}
	opts := withTokenizer(f, "llama3", 12)
	_, _ = opts.Chat() // its cleanup cannot be set from within the target
	f.Fuzz(func(t *testing.T, contents string, pack bool) {
		opts.Pack = pack
		d, err := Read("d", strings.NewReader(contents), opts)
		if err != nil {
			return
		}
		for b, err := range d.Epoch {
			if err != nil || b.Width > opts.Seq || slices.Min(b.IDs) < 0 || slices.Max(b.IDs) >= int64(opts.Vocab) {
				t.Fatalf("got %+v, %v", b, err)
			}
		}
	})
}

func TestBadData(t *testing.T) {
	const good = `{"input_ids":[1,2]}` + "\n\n"
	for _, c := range []struct{ name, contents, want string }{
		{"d.txt", "", "d.txt: the file is empty"},
		{"d.jsonl", "\ufeff \r\n", "d.jsonl: the file is empty"},
		{"d.txt", "a", "d.txt: no row has more than one token"},
		{"d.jsonl", `{"input_ids":[1]}`, "d.jsonl: no row has more than one token"},
		{"d.txt", "\x1f\x8b\x08\x00\x00", "d.txt: the file is cut off"},
		{"d.txt", inUTF16(unicode.BigEndian, unicode.IgnoreBOM, "text"), "d.txt: the file is binary, or not UTF-8"},
		{"d", "PAR1\x15\x00", "d: a Parquet file cannot be read from a pipe"},
		{"d.csv", "a,b\n1,2", `d.csv:1: the row has no input_ids`},
		{"d.csv", "id,text\n1,a,b", "d.csv:2: the row has 3 cells, but the header has 2"},
		{"d.csv", "text\nok\n\"a\nb", "d.csv:3: extraneous or missing \""},
		{"d.csv", "text,text\na,b", `d.csv:1: both "text" and "text"`},
		{"d", good + `{"Text":"a","TEXT":"b"}`, `d:3: both "TEXT" and "Text" could be text`},
		{"d", good + `{"text":"a","system":"b"}`, `d:3: system is "b", which has no place beside text`},
		{"d", good + `{"instruction":"a","input":"b","context":"c","output":"d"}`, `d:3: context is "c", which has no place beside input`},
		{"d", good + `{"messages":[{"role":"user","content":"a"}],"response":"b"}`, `d:3: response is "b", which would be left out`},
		{"d", good + `{"text":"a","label":false}`, "d:3: label is false, which may be a class"},
		{"d", good + `{"text":"a","weight":0.5}`, "d:3: weight is 0.5, which must be 0 or 1"},
		{"d", good + `{"text":"a","images":["b"]}`, `d:3: images is ["b"], which cannot`},
		{"d", good + `{"prompt":"a","completion":"b","tools":[{}]}`, "d:3: tools is [{}], which needs a chat"},
		{"d", good + `{"prompt":"a","completion":"b","label":0}`, "d:3: label is 0"},
		{"d", `{"prompt":"a","completion":"b","label":false}`, "d: there is nothing to learn: every row has a false label"},
		{"d", good + `{"messages":[{"role":"assistant","content":"a","weight":2}]}`, "d:3: messages[0].weight is 2"},
		{"d", good + `{"messages":[{"role":"user","content":"a","weight":1}]}`, "d:3: messages[0].weight is 1, but only"},
		{"d", good + `{"system":"a","messages":[{"role":"system","content":"b"}]}`, `d:3: system is "a", which is not the system message`},
		{"d", good + `{"input_ids":[1,2,3],"attention_mask":[1,0,1]}`, "d:3: attention_mask[1] is 0 between tokens"},
		{"d", good + `{"input_ids":[1,2,3],"attention_mask":[1,1,2]}`, "d:3: attention_mask[2] is 2"},
		{"d", good + `{"input_ids":[1,2,3],"completion_mask":[1]}`, "d:3: the row has 3 input_ids but 1 completion_mask"},
		{"d", good + `{"input_ids":[1,2,3],"position_ids":[0,1,0]}`, "d:3: position_ids is [0,1,0], which says that the row is packed"},
		{"d", good + `{"input_ids":[1,2,3],"seq_lengths":[2,1]}`, "d:3: seq_lengths is [2,1]"},
		{"d.txt", strings.Repeat("text", 1<<15) + "\x00", "d.txt: the file is binary"},
		{"d.jsonl", "\x93NUMPY\x01\x00", "d.jsonl: the file is binary"},
		{"d.jsonl", "\xff\xfe\x00\x00{\x00\x00\x00", "d.jsonl: the file is binary"},
		{"d", "[\n" + good, "d:2: the file is cut off"},
		{"d.json", `["a","b"]`, "d.json:1: a JSON array must hold objects"},
		{"d", good + `{"text":"a` + "\n" + good, "d:3: each line must be one whole JSON object"},
		{"d", good + `{"text":"a"` + "\n" + good, "d:3: each line must be one whole JSON object"},
		{"d.jsonl", "ids\n", `d.jsonl:1: each line must be one JSON object, but this one starts with "ids"`},
		{"d", good + `{"input_ids":[1,`, "d:3: each line must be one whole JSON object"},
		{"d", good + `{"ids":[1,2]}`, "d:3: the row has no input_ids"},
		{"d", good + `{"text":null}`, "d:3: text is missing or null"},
		{"d", good + `{"text":"caf` + "\xe9" + `"}`, "d:3: the text is not UTF-8"},
		{"d", good + `{"prompt":"a"}`, "d:3: completion is missing"},
		{"d", good + `{"prompt":"a","completion":4}`, "d:3: completion must be a string, not 4"},
		{"d", good + `{"messages":"hello"}`, "d:3: messages must be a list"},
		{"d", good + `{"messages":[{"role":"narrator","content":"a"}]}`, `d:3: messages[0].role is "narrator"`},
		{"d", good + `{"messages":[{"role":"assistant","tool_calls":[{}]}]}`, "d:3: messages[0].tool_calls has a call with no"},
		{"d", good + `{"messages":[{"role":"user","content":[{"type":"image"}]}]}`, `d:3: messages[0].content[0].type is "image"`},
		{"d", good + `{"messages":[{"role":"user","content":"a"}]}`, "d:3: the model has no chat template"},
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
