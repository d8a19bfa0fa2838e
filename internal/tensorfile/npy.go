package tensorfile

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/gocompile/gocompile/graph"
	"github.com/gocompile/gocompile/internal/safetensors"
	"github.com/gocompile/gocompile/tensor"
)

// A .npy file is a magic string, two bytes of version, the length of a header, that header as a Python dictionary,
// and the elements. The length takes two bytes in version 1, and four in versions 2 and 3.
const npyMagic, npyAlignment, maxNPYHeader = "\x93NUMPY", 64, 1 << 16

// npyElements maps NumPy's codes, which follow a mark of byte order, to safetensors' names.
var npyElements = map[string]string{
	"b1": "BOOL", "u1": "U8", "i1": "I8", "u2": "U16", "i2": "I16", "u4": "U32", "i4": "I32", "i8": "I64", "f2": "F16", "f4": "F32", "f8": "F64",
}

var (
	npyDescr = regexp.MustCompile(`['"]descr['"]\s*:\s*['"]([<>|])(\w{1,16})`)
	npyOrder = regexp.MustCompile(`['"]fortran_order['"]\s*:\s*(True|False)`)
	npyShape = regexp.MustCompile(`['"]shape['"]\s*:\s*\(([\d,\s]*)\)`)
)

// WriteNPY makes or replaces a .npy file.
func WriteNPY(path string, t *tensor.Tensor) error {
	if s := ShardingOf(t); s != nil && !s.Replicated {
		return errors.New("the tensor is sharded; use safetensors")
	}
	var code, sizes string
	for own, name := range npyElements {
		if name == graph.StoredName(t.DType()) {
			code = own
		}
	}
	if code == "" {
		return fmt.Errorf("the .npy format has no %s; convert the tensor with To, or use safetensors", t.DType())
	}
	for _, size := range t.Shape() {
		sizes += strconv.Itoa(size) + ","
	}
	header := fmt.Sprintf("{'descr': '<%s', 'fortran_order': False, 'shape': (%s), }", code, sizes)
	start := []byte(npyMagic + "\x01\x00")
	header += strings.Repeat(" ", npyAlignment-1-(len(start)+2+len(header))%npyAlignment) + "\n"
	return safetensors.Replace(path, func(w io.Writer) error {
		if _, err := w.Write(append(binary.LittleEndian.AppendUint16(start, uint16(len(header))), header...)); err != nil {
			return err
		}
		return write(w, "to be saved", t)
	})
}

// ReadNPY reads a .npy file of either byte order, by rows or by columns.
func ReadNPY(path string) (*tensor.Tensor, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer func() { _ = f.Close() }()
	info, err := f.Stat()
	if err != nil {
		return nil, err
	}
	t, err := readNPY(&io.LimitedReader{R: f, N: info.Size()})
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return t, nil
}

func readNPY(r *io.LimitedReader) (*tensor.Tensor, error) {
	header, err := readNPYHeader(r)
	if err != nil {
		return nil, err
	}
	descr, order, sizes := npyDescr.FindStringSubmatch(header), npyOrder.FindStringSubmatch(header), npyShape.FindStringSubmatch(header)
	if descr == nil || order == nil || sizes == nil {
		return nil, errors.New("the header does not give a plain dtype, an order and a shape")
	}
	e, ok := elementNamed(npyElements[descr[2]])
	if !ok {
		return nil, fmt.Errorf("the array's dtype is %s, which is not supported", descr[2])
	}
	shape, err := npyShapeOf(sizes[1], e.size, r.N)
	if err != nil {
		return nil, err
	}
	byColumns := order[1] == "True"
	if byColumns {
		slices.Reverse(shape)
	}
	t, err := e.read(shape, func(data []byte) error {
		_, err := io.ReadFull(r, data)
		if descr[1] == ">" {
			for number := range slices.Chunk(data, e.size) {
				slices.Reverse(number)
			}
		}
		return err
	})
	if err != nil || !byColumns {
		return t, err
	}
	dims := make([]int, len(shape))
	for d := range dims {
		dims[d] = len(dims) - 1 - d
	}
	return t.Permute(dims...).Contiguous(), nil
}

func readNPYHeader(r io.Reader) (string, error) {
	start, length := make([]byte, len(npyMagic)+2), make([]byte, 4)
	if _, err := io.ReadFull(r, start); err != nil || !bytes.HasPrefix(start, []byte(npyMagic)) {
		return "", errors.New("this is not a .npy file")
	}
	version := start[len(npyMagic)]
	if version < 1 || version > 3 {
		return "", fmt.Errorf("the file has format version %d, and this release reads 1 to 3", version)
	}
	if _, err := io.ReadFull(r, length[:2*min(version, 2)]); err != nil {
		return "", errors.New("the file ends before its header")
	}
	size := binary.LittleEndian.Uint32(length)
	if size > maxNPYHeader {
		return "", fmt.Errorf("a header of %d bytes is too long", size)
	}
	header := make([]byte, size)
	if _, err := io.ReadFull(r, header); err != nil {
		return "", errors.New("the file ends within its header")
	}
	return string(header), nil
}

// npyShapeOf parses a shape whose elements must take all the bytes that are left.
func npyShapeOf(text string, elementSize int, left int64) ([]int, error) {
	const mostElements = 1 << 40 // over the sizes that are not 0
	shape, count := []int{}, 1.0
	for _, field := range strings.Fields(strings.ReplaceAll(text, ",", " ")) {
		size, err := strconv.Atoi(field)
		shape, count = append(shape, size), count*float64(max(size, 1))
		if err != nil || len(shape) > graph.MaxRank || count > mostElements {
			return nil, fmt.Errorf("the shape (%.80s) has too many dimensions or elements", text)
		}
	}
	if need := int64(graph.Len(shape) * elementSize); need != left {
		return nil, fmt.Errorf("the shape %v takes %d bytes, and %d follow the header", shape, need, left)
	}
	return shape, nil
}
