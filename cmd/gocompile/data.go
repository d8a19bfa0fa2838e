package main

import (
	"bufio"
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/gocompile/gocompile/cmd/gocompile/internal/dataset"
	"github.com/gocompile/gocompile/cmd/gocompile/internal/tokenizer"
	"github.com/gocompile/gocompile/cmd/gocompile/internal/train"
	"github.com/gocompile/gocompile/runtime/units"
)

// shownRows is the default of --rows, but for --json.
const shownRows = 3

func dataCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "data",
		Short: "Show rows of training data as a model will see them",
		Long: `Read data as train does, and show its first rows with the trained tokens marked.
Then count its rows, tokens and targets, and what --seq cuts off. No weights are read.`,
		Example: `  gocompile data --model Llama-3.2-1B-Instruct --data chats.jsonl --seq 1024
  gocompile data --model Qwen3-0.6B --data qa.parquet --columns instruction=question,output=answer --rows 10
  gocompile data --model Qwen3-0.6B --data chats.jsonl --seq 1024 --json > tokens.jsonl`,
		Args: cobra.NoArgs,
	}
	flags, f := borrowStepFlags(cmd, "model", "adapter", "data", "columns", "chat-template", "seq", "shuffle", "pack", "seed", "json"), cmd.Flags()
	rows := f.Int("rows", 0, fmt.Sprintf("show the first `N` rows (default %d, or all with --json)", shownRows))
	cmd.RunE = func(*cobra.Command, []string) error {
		o, err := flags.resolve(cmd)
		if err != nil {
			return err
		}
		if *rows < 0 {
			return fmt.Errorf("--rows is %d, but must be at least 0", *rows)
		}
		status := newStatus(cmd)
		o.Progress = status.Progress
		data, codec, err := train.Inspect(o, status.Warn)
		if status.stop(); err != nil {
			return failed(err)
		}
		defer data.Close()
		if !f.Changed("rows") {
			if *rows = shownRows; flags.json {
				*rows = data.Rows()
			}
		}
		if flags.json {
			return failed(writeRowsJSON(cmd.OutOrStdout(), data, min(*rows, data.Rows())))
		}
		words, _ := codec.Tokenizer() // rows of ids need none
		return failed(writeRows(cmd.OutOrStdout(), data, min(*rows, data.Rows()), words, o.Seq))
	}
	return cmd
}

func writeRowsJSON(w io.Writer, data *dataset.Dataset, rows int) error {
	buffered := bufio.NewWriter(w)
	lines := json.NewEncoder(buffered)
	for n := range rows {
		row, err := data.Row(n)
		if err := cmp.Or(err, lines.Encode(row)); err != nil {
			return err
		}
	}
	return cmp.Or(lines.Encode(map[string]dataset.Counts{"summary": data.Counts()}), buffered.Flush())
}

// A marking is what stands around trained tokens.
type marking struct{ open, close string }

var brackets, green = marking{"⟦", "⟧"}, marking{"\x1b[4;32m", "\x1b[0m"}

func writeRows(w io.Writer, data *dataset.Dataset, rows int, words *tokenizer.Tokenizer, seq int) error {
	mark := brackets
	if terminal := terminalOf(w); terminal != nil && os.Getenv("NO_COLOR") == "" && os.Getenv("TERM") != "dumb" {
		w, mark = terminal, green
	}
	for n := range rows {
		row, err := data.Row(n)
		if err != nil {
			return err
		}
		text, trained := spellRow(row, words, mark)
		if _, err := fmt.Fprintf(w, "── row %d: %s, %s%d trained%s\n%s\n\n", n+1, units.Count(len(row.IDs), "token"), mark.open, trained, mark.close, text); err != nil {
			return err
		}
	}
	_, err := io.WriteString(w, spellCounts(data.Counts(), seq))
	return err
}

// spellRow returns a row's text with its special tokens, or its ids if words is nil, and how many are trained.
func spellRow(row dataset.Row, words *tokenizer.Tokenizer, mark marking) (text string, trained int) {
	next, flush := func(id int32) string { return fmt.Sprint(" ", id) }, func() string { return "" }
	if words != nil {
		decoder := words.NewDecoder()
		decoder.Spelled, next, flush = true, decoder.Next, decoder.Flush
	}
	var out strings.Builder
	isTrained := func(i int) bool { return i >= 0 && i < len(row.IDs) && row.Labels[i] != dataset.Ignore }
	for i, id := range row.IDs {
		if isTrained(i) && !isTrained(i-1) {
			out.WriteString(mark.open)
		}
		if out.WriteString(printable(next(id))); i == len(row.IDs)-1 {
			out.WriteString(flush())
		}
		if isTrained(i) {
			if trained++; !isTrained(i + 1) {
				out.WriteString(mark.close)
			}
		}
	}
	return out.String(), trained
}

func spellCounts(c dataset.Counts, seq int) string {
	var out strings.Builder
	line := func(n int, format string, args ...any) {
		fmt.Fprintf(&out, "%13s %s\n", units.Grouped(n), fmt.Sprintf(format, args...))
	}
	if line(c.Rows, "rows"); c.Rows != c.Documents {
		line(c.Documents, "documents, which fill %.1f%% of the rows", 100*float64(c.Tokens)/float64(c.Rows)/float64(seq))
	}
	line(c.Tokens, "tokens, and %s in the longest document", units.Grouped(c.Longest))
	line(c.Targets, "targets")
	if c.Cut == 0 {
		line(0, "cut at --seq %d", seq)
	} else {
		line(c.Cut, "cut at --seq %d, which lose %s tokens", seq, units.Grouped(c.CutTokens))
	}
	if c.Untrained > 0 {
		line(c.Untrained, "left with no target")
	}
	if c.Skipped > 0 {
		line(c.Skipped, "left out, for a false label or a weight of 0")
	}
	return out.String()
}
