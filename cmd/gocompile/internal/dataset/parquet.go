package dataset

import (
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/parquet-go/parquet-go"
	"github.com/parquet-go/parquet-go/format"

	"github.com/gocompile/gocompile/runtime/units"
)

// readParquet reads only the columns that count, a page at a time, and makes JSON of each cell. The library's own
// rows would be maps, which lose the order of a tool's keys.
func (b *builder) readParquet(f *os.File) (err error) {
	defer func() { // the library panics on some damaged pages
		switch cause := recover().(type) {
		case nil:
		case cellError:
			err = cause.error
		default:
			err = fmt.Errorf("the Parquet file is damaged: %.200v", cause)
		}
	}()
	sum := sha256.New()
	size, err := io.Copy(sum, f)
	if err != nil {
		return err
	}
	b.sums = append(b.sums, fmt.Sprintf("%x", sum.Sum(nil)))
	file, err := parquet.OpenFile(f, size, parquet.SkipPageIndex(true), parquet.SkipBloomFilters(true))
	if err != nil {
		return fmt.Errorf("the Parquet file is cut off or damaged: %w", err)
	}
	var names []string
	for _, c := range file.Root().Columns() {
		names = append(names, c.Name())
	}
	picked, err := b.pickColumns(names)
	if err != nil {
		return err
	}
	if file.NumRows() == 0 {
		return errEmpty
	}
	row, start := 0, b.done
	for _, group := range file.RowGroups() {
		columns := map[string]*column{}
		for key, name := range picked {
			columns[key] = openColumn(file.Root().Column(name), group)
		}
		for r, i := (record{}), int64(0); i < group.NumRows(); i++ {
			for key, c := range columns {
				r[key] = c.appendCell(r[key][:0])
			}
			row++
			if err := b.addRecord(r, names); err != nil {
				return fmt.Errorf("row %d: %w", row, err)
			}
			b.advance(start + int64(float64(size)*float64(row)/float64(file.NumRows())) - b.done)
		}
		for _, c := range columns {
			c.close()
		}
	}
	return nil
}

// A cellError unwinds the reading of a nested cell.
type cellError struct{ error }

// A column is a node of the schema, as it is read within one row group. Each leaf's values carry two levels: how
// many of the optional or repeated nodes above them are there, and at which repeated one they begin a new element.
type column struct {
	*parquet.Column
	children []*column

	// Only a leaf has these.
	source         parquet.ColumnChunkValueReader
	buffer, values []parquet.Value
}

func openColumn(node *parquet.Column, group parquet.RowGroup) *column {
	c := &column{Column: node}
	if node.Leaf() {
		c.source, c.buffer = parquet.NewColumnChunkValueReader(group.ColumnChunks()[node.Index()]), make([]parquet.Value, 256)
	}
	for _, child := range node.Columns() {
		c.children = append(c.children, openColumn(child, group))
	}
	return c
}

func (c *column) close() {
	if c.Leaf() {
		_ = c.source.Close() // it was only read
	}
	for _, child := range c.children {
		child.close()
	}
}

// peek returns the next value of the column's first leaf, if there is one.
func (c *column) peek() (parquet.Value, bool) {
	if !c.Leaf() {
		return c.children[0].peek()
	}
	if len(c.values) == 0 {
		n, err := c.source.ReadValues(c.buffer)
		if c.values = c.buffer[:n]; errors.Is(err, io.EOF) && n == 0 {
			return parquet.Value{}, false
		} else if n == 0 {
			panic(err)
		}
	}
	return c.values[0], true
}

// skip takes one value from each leaf.
func (c *column) skip() {
	if c.Leaf() {
		if _, ok := c.peek(); !ok {
			panic("the column " + c.Name() + " ends early")
		}
		c.values = c.values[1:]
	}
	for _, child := range c.children {
		child.skip()
	}
}

// present reports whether the column has anything here, and passes over it if not.
func (c *column) present() bool {
	v, ok := c.peek()
	if ok = ok && v.DefinitionLevel() >= c.MaxDefinitionLevel(); !ok {
		c.skip()
	}
	return ok
}

func (c *column) appendCell(out []byte) []byte {
	switch {
	case c.Repeated():
		return c.appendEach(out, "[]", c.appendValue)
	case c.present():
		return c.appendValue(out)
	}
	return append(out, "null"...)
}

// appendEach appends the elements of a repeated column, within brackets.
func (c *column) appendEach(out []byte, brackets string, element func([]byte) []byte) []byte {
	out = append(out, brackets[0])
	for more := c.present(); more; {
		if out = element(out); len(out) > maxRecordBytes {
			panic(cellError{fmt.Errorf("a cell of %s is longer than the limit of %s", c.Path()[0], units.Bytes(maxRecordBytes))})
		}
		next, ok := c.peek()
		if more = ok && next.RepetitionLevel() == c.MaxRepetitionLevel(); more {
			out = append(out, ',')
		}
	}
	return append(out, brackets[1])
}

func (c *column) appendValue(out []byte) []byte {
	if c.Leaf() {
		defer c.skip()
		return c.appendLeaf(out)
	}
	switch inner := c.children[0]; c.logicalType().(type) {
	case *format.MapType:
		return inner.appendEach(out, "{}", func(out []byte) []byte {
			start := len(out)
			if out = inner.children[0].appendCell(out); out[start] != '"' {
				out = strconv.AppendQuote(out[:start], string(out[start:]))
			}
			return inner.children[1].appendCell(append(out, ':'))
		})
	case *format.ListType:
		// In the older layouts, the repeated node is itself the element.
		if len(inner.children) != 1 || inner.Name() == "array" || strings.HasSuffix(inner.Name(), "_tuple") {
			return inner.appendCell(out)
		}
		return inner.appendEach(out, "[]", inner.children[0].appendCell)
	}
	// A struct has every key that any row has, so a null stands for a key that this row lacked.
	out = append(out, '{')
	for _, child := range c.children {
		if !child.Repeated() && !child.present() {
			continue
		}
		if out[len(out)-1] != '{' {
			out = append(out, ',')
		}
		out = child.appendCell(append(child.appendString(out, child.Name()), ':'))
	}
	return append(out, '}')
}

func (c *column) logicalType() format.LogicalTypeValue {
	if t := c.Type().LogicalType(); t != nil {
		return t.Value
	}
	return nil
}

func (c *column) appendLeaf(out []byte) []byte {
	v, _ := c.peek()
	switch v.Kind() {
	case parquet.ByteArray:
		if _, isJSON := c.logicalType().(*format.JsonType); isJSON && json.Valid(v.ByteArray()) {
			return append(out, strings.TrimSpace(v.String())...)
		}
		return c.appendString(out, v.String())
	case parquet.Boolean:
		return strconv.AppendBool(out, v.Boolean())
	case parquet.Int32:
		return strconv.AppendInt(out, int64(v.Int32()), 10)
	case parquet.Int64:
		return strconv.AppendInt(out, v.Int64(), 10)
	case parquet.Float:
		return appendFloat(out, float64(v.Float()), 32)
	case parquet.Double:
		return appendFloat(out, v.Double(), 64)
	}
	panic(cellError{fmt.Errorf("the column %s is of type %s, which is neither text nor a number", strings.Join(c.Path(), "."), c.Type())})
}

func (c *column) appendString(out []byte, text string) []byte {
	if !utf8.ValidString(text) {
		panic(cellError{fmt.Errorf("the column %s holds bytes that are not UTF-8 text: to train without it, use --columns KEY=", strings.Join(c.Path(), "."))})
	}
	quoted, _ := json.Marshal(text) // a string cannot fail
	return append(out, quoted...)
}

// appendFloat spells a number as Python does. A data frame has NaN for what is missing.
func appendFloat(out []byte, x float64, bits int) []byte {
	switch {
	case math.IsNaN(x) || math.IsInf(x, 0):
		return append(out, "null"...)
	case x == math.Trunc(x):
		return strconv.AppendFloat(out, x, 'f', 1, bits)
	}
	return strconv.AppendFloat(out, x, 'g', -1, bits)
}
