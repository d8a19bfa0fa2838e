package dataset

import (
	"bytes"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"
)

func rowsOf(t *testing.T, d *Dataset) (rows []Row) {
	t.Helper()
	for n := range d.Rows() {
		row, err := d.Row(n)
		check(t, err)
		rows = append(rows, row)
	}
	return rows
}

func sameRows(t *testing.T, what string, got, want *Dataset) {
	t.Helper()
	if a, b := rowsOf(t, got), rowsOf(t, want); fmt.Sprint(a) != fmt.Sprint(b) {
		t.Errorf("%s: the rows are %v, want %v", what, a, b)
	}
}

func TestMasks(t *testing.T) {
	want := mustRead(t, "d", `{"input_ids":[1,2,3,4],"labels":[-100,-100,3,4]}`)
	for _, record := range []string{
		`{"input_ids":[1,2,3,4],"completion_mask":[0,0,1,1]}`,
		`{"input_ids":[1,2,3,4],"assistant_masks":[true,false,true,true],"position_ids":[0,1,2,3],"seq_lengths":[4]}`,
		`{"input_ids":[1,2,3,4,9,9],"attention_mask":[1,1,1,1,0,0],"labels":[1,-100,3,4,9,9]}`,
		`{"input_ids":[9,9,9,1,2,3,4,5],"attention_mask":[0,0,0,1,1,1,1,1],"loss_mask":[1,1,1,1,0,1,1,1],"position_ids":[1,1,1,0,1,2,3,4]}`,
	} {
		sameRows(t, record, mustRead(t, "d", record), want)
	}
}

func TestEachSpellingOfAChat(t *testing.T) {
	const (
		system, user, assistant = `{"role":"system","content":"s"}`, `{"role":"user","content":"a\n\nb"}`, `{"role":"assistant","content":"c"}`
		plain                   = `{"messages":[` + system + "," + user + "," + assistant + `]}`
		function                = `{"name":"f","parameters":{"z":1,"a":2}}`
		call                    = `{"name":"f","arguments":{"z":1,"a":2}}`
		calling                 = `{"tools":[{"type":"function","function":` + function + `}],"messages":[` + user +
			`,{"role":"assistant","content":"","tool_calls":[{"type":"function","function":` + call + `}]},{"role":"tool","content":"r"}]}`
	)
	opts := withTokenizer(t, "qwen3", 512)
	for _, c := range []struct{ record, columns, want string }{
		{`{"system":"s","messages":[` + user + "," + assistant + `],"tools":[],"label":true}`, "", plain},
		{`{"conversations":[{"from":"system","value":"s","weight":null},{"from":"human","value":"a\n\nb","weight":0.0},{"from":"gpt","value":"c","weight":1.0}]}`, "", plain},
		{`{"instruction":"a","input":"b","output":"c","system":"s"} {"instruction":"a","output":"d","kto_tag":false}`, "", plain},
		{`{"instruction":"a","context":"b","response":"c","system_prompt":"s"}`, "", plain},
		{`{"q":"a\n\nb","input":"c","rules":"s","text":"all","label":false}`, "instruction=q,output=input,system=rules,label=", plain},
		{`{"prompt":[` + system + "," + user + `],"completion":"c"}`, "", plain},
		{fmt.Sprintf(`{"Messages":%q}`, "["+system+`,{"Role":"user","content":"a\n\nb","Content":"no"},`+assistant+"]"), "", plain},
		{`{"instruction":"a\n\nb","input":"","output":"c","history":[["a\n\nb","c"]]}`, "", `{"messages":[` + user + "," + assistant + "," + user + "," + assistant + `]}`},
		{`{"messages":[` + user + `,{"role":"assistant","content":"c","weight":0},` + assistant + `]}`, "", `{"prompt":[` + user + "," + assistant + `],"completion":[` + assistant + `]}`},
		{`{"messages":[` + assistant + `],"enable_thinking":"False"}`, "", `{"messages":[` + assistant + `],"chat_template_kwargs":{"enable_thinking":false}}`},
		{`{"functions":[` + function + `],"messages":[` + user + `,{"role":"assistant","content":null,"function_call":` + call + `},{"role":"function","content":"r"}]}`, "", calling},
		{fmt.Sprintf(`{"tools":%q,"conversations":[%s,{"from":"function_call","value":%q},{"from":"observation","value":"r"}]}`, "["+function+"]", user, call), "", calling},
	} {
		named := opts
		var err error
		named.Columns, err = ParseColumns(strings.FieldsFunc(c.columns, func(char rune) bool { return char == ',' }))
		check(t, err)
		sameRows(t, c.record, readWith(t, named, "d", c.record), readWith(t, opts, "d", c.want))
	}
	opts.Columns = Columns{"system": "rules"}
	if _, err := Read("d", strings.NewReader(plain), opts); err == nil || !strings.Contains(err.Error(), `"rules", which no row has`) {
		t.Errorf("a misspelt column gave %v", err)
	}
	opts = withTokenizer(t, "llama2", 512)
	sameRows(t, "with no template", readWith(t, opts, "d", `{"instruction":"a","input":"b","output":"c"}`),
		readWith(t, opts, "d", `{"prompt":"### Instruction:\na\n\n### Input:\nb\n\n### Response:\n","completion":"c"}`))
}

func TestTablesAndCompression(t *testing.T) {
	const lines = `{"prompt":"a,\"","completion":"b\nc"} {"prompt":"1","completion":"é;"}`
	compressed := func(writer func(io.Writer) io.WriteCloser, text string) string {
		var out bytes.Buffer
		w := writer(&out)
		_, err := io.WriteString(w, text)
		check(t, err)
		check(t, w.Close())
		return out.String()
	}
	const table = "id,prompt,completion\n1,\"a,\"\"\",\"b\nc\"\n2,1,é;\n"
	opts := options
	opts.Seq = 16
	for name, contents := range map[string]string{
		"d.csv":     table,
		"excel.CSV": "\ufeffsep=;\r\n Prompt ;Completion;system;\r\n\"a,\"\"\";\"b\r\nc\";;\r\n;;;\r\n1;\"é;\";;\r\n",
		"d.tsv":     "prompt\tcompletion\tlabel\n\"a,\"\"\"\t\"b\nc\"\tTrue\nx\ty\tFalse\n1\té;\t\n",
		"d.csv.gz":  compressed(func(w io.Writer) io.WriteCloser { return gzip.NewWriter(w) }, table),
		"d.zst":     compressed(func(w io.Writer) io.WriteCloser { z, _ := zstd.NewWriter(w); return z }, lines),
	} {
		sameRows(t, name, readWith(t, opts, name, contents), readWith(t, opts, "d", lines))
		if strings.Contains(name, "z") {
			if _, err := Read(name, strings.NewReader(contents[:len(contents)-9]), opts); err == nil || !strings.Contains(err.Error(), "cut off") {
				t.Errorf("%s, cut off, gave %v", name, err)
			}
		}
	}
}

func TestParquet(t *testing.T) {
	opts := withTokenizer(t, "qwen3", 512)
	open := func(path string) (*Dataset, error) { return Open([]string{path}, opts) }
	want, err := open("testdata/rows.jsonl")
	check(t, err)
	got, err := open("testdata/rows.parquet")
	check(t, err)
	if sameRows(t, "rows.parquet", got, want); got.Rows() != 5 {
		t.Errorf("there are %d rows", got.Rows())
	}
	whole, err := os.ReadFile("testdata/rows.parquet")
	check(t, err)
	path, draw := filepath.Join(t.TempDir(), "damaged.parquet"), rand.New(rand.NewPCG(1, 2))
	check(t, os.WriteFile(path, whole[:len(whole)/2], 0o666))
	if _, err := open(path); err == nil || !strings.Contains(err.Error(), "cut off") {
		t.Errorf("half a file gave %v", err)
	}
	for range 50 {
		damaged := slices.Clone(whole)
		damaged[draw.IntN(len(whole))] ^= 1 << draw.IntN(8)
		check(t, os.WriteFile(path, damaged, 0o666))
		if _, err := open(path); err != nil && !strings.HasPrefix(err.Error(), path) {
			t.Errorf("a damaged file gave %v", err)
		}
	}
}

func TestFolders(t *testing.T) {
	dir := t.TempDir()
	write := func(name, contents string) {
		check(t, os.MkdirAll(filepath.Dir(filepath.Join(dir, name)), 0o777))
		check(t, os.WriteFile(filepath.Join(dir, name), []byte(contents), 0o666))
	}
	for name, contents := range map[string]string{
		"a/train-1.csv": "text\nab", "a/train-0.jsonl": `{"text":"cd"}`, "empty.txt": "", "README.md": "about", ".git/x.txt": "no", "b.png": "no",
	} {
		write(name, contents)
	}
	opts, warnings := options, ""
	opts.Warn = func(message string) { warnings += message }
	want := mustRead(t, "d", `{"text":"cd"} {"text":"ab"}`)
	for _, paths := range [][]string{{dir}, {dir + "/a/train*"}, {dir + "/a/train-0.jsonl", dir + "/a/train-1.csv"}} {
		got, err := Open(paths, opts)
		check(t, err)
		sameRows(t, paths[0], got, want)
	}
	if !strings.Contains(warnings, "such as b.png") || !strings.Contains(warnings, "empty.txt: the file is empty") {
		t.Errorf("the warnings are %q", warnings)
	}
	write("a/test-0.jsonl", `{"text":"ef"}`)
	if _, err := Open([]string{dir}, opts); err == nil || !strings.Contains(err.Error(), "several splits") {
		t.Errorf("got %v", err)
	}
}

func TestHoldingOut(t *testing.T) {
	opts, contents := options, ""
	for i := range 200 {
		contents += fmt.Sprintf(`{"input_ids":[%d,1]}`, i)
	}
	opts.HoldOut, opts.Needed = 0.05, 1
	d := readWith(t, opts, "d", contents)
	firsts := func(d *Dataset) (ids []int32) {
		for _, row := range rowsOf(t, d) {
			ids = append(ids, row.IDs[0])
		}
		return ids
	}
	held, all := firsts(d.HeldOut), slices.Sorted(slices.Values(slices.Concat(firsts(d), firsts(d.HeldOut))))
	if len(all) != 200 || len(slices.Compact(all)) != 200 || !slices.IsSorted(firsts(d)) || !slices.Equal(held, []int32{51, 98, 101, 122, 135, 138, 150, 158, 182, 198}) {
		t.Errorf("the documents that are held out, on which checkpoints depend, are %v", held)
	}
}

func TestBestFitWastesLittle(t *testing.T) {
	const seq = 512
	draw, lengths, total := rand.New(rand.NewPCG(1, 2)), make([]int, 400), 0
	for i := range lengths {
		lengths[i] = 20 + draw.IntN(350)
		total += lengths[i]
	}
	rows := bestFit(lengths, seq)
	for _, row := range rows {
		sum := 0
		for _, i := range row {
			sum += lengths[i]
		}
		if sum > seq {
			t.Errorf("a row has %d tokens", sum)
		}
	}
	if all := slices.Sorted(slices.Values(slices.Concat(rows...))); len(all) != 400 || len(slices.Compact(all)) != 400 || len(rows)*seq > total*102/100 {
		t.Errorf("%d rows hold %d documents with %d rows' tokens", len(rows), len(all), total/seq)
	}
	if got := fmt.Sprint(bestFit([]int{2, 4, 3, 1, 3, 2}, 5)); got != "[[0 4] [1 3] [2 5]]" {
		t.Errorf("the rows that checkpoints depend on are now %s", got)
	}
}

func TestLegacyRunsSeeWhatTheyDid(t *testing.T) {
	legacy := options
	legacy.Legacy = true
	sameRows(t, "a table", readWith(t, legacy, "d.csv", "text\nab"), mustRead(t, "d.txt", "text\nab"))
	sameRows(t, "keys", readWith(t, legacy, "d", `{"text":"a","Text":"b","system":"c"}`), mustRead(t, "d", `{"text":"b"}`))
}
