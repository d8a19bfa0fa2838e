package dataset

import (
	"bufio"
	"bytes"
	"encoding/csv"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/gocompile/gocompile/runtime/units"
)

// readTable reads CSV or TSV, whose first row names the columns.
func (b *builder) readTable(text *bufio.Reader, extension string) error {
	separator, lines := separatorOf(text, extension), &io.LimitedReader{R: text}
	table := csv.NewReader(lines)
	table.Comma, table.FieldsPerRecord = separator, -1
	var header []string
	var picked map[string]string
	for found := false; ; {
		lines.N = maxRecordBytes
		cells, err := table.Read()
		if malformed, ok := errors.AsType[*csv.ParseError](err); ok {
			err = &lineError{malformed.StartLine, fmt.Errorf(`%w: put a cell that has quotes within quotes, and double them, as in "a ""b"" c"`, malformed.Err)}
		}
		switch {
		case lines.N == 0:
			return fmt.Errorf("a quote is never closed, or a row is longer than the limit of %s", units.Bytes(maxRecordBytes))
		case errors.Is(err, io.EOF) && found:
			return nil
		case errors.Is(err, io.EOF):
			return errEmpty
		case err != nil:
			return err
		}
		line, _ := table.FieldPos(0)
		switch filled := filledCells(cells); {
		case filled == 0, header == nil && strings.HasPrefix(cells[0], excelSeparator), slices.Equal(cells, header) && len(header) > 1:
		case header == nil:
			header = cells
			picked, err = b.pickColumns(header)
		case filled > len(header) || len(cells) < filledCells(header):
			err = fmt.Errorf("the row has %s, but the header has %d", units.Count(len(cells), "cell"), len(header))
		default:
			r := record{}
			for key, name := range picked {
				r[key], _ = json.Marshal(cells[slices.Index(header, name)]) // a string cannot fail
			}
			found, err = true, b.addRecord(r, header)
		}
		if err != nil {
			return &lineError{line, err}
		}
	}
}

// filledCells counts the cells up to the last that is not blank.
func filledCells(cells []string) int {
	for len(cells) > 0 && strings.TrimSpace(cells[len(cells)-1]) == "" {
		cells = cells[:len(cells)-1]
	}
	return len(cells)
}

// excelSeparator starts a first line that only names the separator.
const excelSeparator = "sep="

// separatorOf returns whichever separator the first line has most of.
func separatorOf(text *bufio.Reader, extension string) rune {
	start, _ := text.Peek(text.Size()) // text repeats its error at the next read
	header, most := firstLine(bytes.TrimSpace(start)), ','
	if extension == ".tsv" {
		most = '\t'
	}
	for _, separator := range ",;\t" {
		if bytes.Count(header, []byte{byte(separator)}) > bytes.Count(header, []byte{byte(most)}) {
			most = separator
		}
	}
	return most
}
