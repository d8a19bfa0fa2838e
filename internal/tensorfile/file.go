package tensorfile

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/gocompile/gocompile/internal/safetensors"
	"github.com/gocompile/gocompile/runtime/backend"
	"github.com/gocompile/gocompile/tensor"
	"github.com/gocompile/gocompile/trace"
)

// A File is a safetensors file that is to hold certain tensors and no others.
type File struct {
	Metadata map[string]string

	path, reader string
	unclaimed    map[string]safetensors.Tensor
}

// Open reads a file's header. Errors name its reader, such as "the module".
func Open(path, reader string) (*File, error) {
	header, err := safetensors.ReadFile(path)
	if err != nil {
		return nil, err
	}
	f := &File{header.Metadata, path, reader, map[string]safetensors.Tensor{}}
	for _, stored := range header.Tensors {
		f.unclaimed[stored.Name] = stored
	}
	return f, nil
}

// Has reports whether the file has a tensor that is yet to be taken.
func (f *File) Has(name string) bool {
	_, ok := f.unclaimed[name]
	return ok
}

// Left returns the names of the tensors that are yet to be taken, in order.
func (f *File) Left() []string { return slices.Sorted(maps.Keys(f.unclaimed)) }

// Rename changes the names by which the file's tensors are asked for. Errors still give the stored ones.
func (f *File) Rename(rename func(stored string) string) error {
	renamed := map[string]safetensors.Tensor{}
	for _, name := range slices.Sorted(maps.Keys(f.unclaimed)) {
		if other, taken := renamed[rename(name)]; taken {
			return fmt.Errorf("%s has both %s and %s, which mean the same to %s", f.path, other.Name, name, f.reader)
		}
		renamed[rename(name)] = f.unclaimed[name]
	}
	f.unclaimed = renamed
	return nil
}

// Wanted describes a tensor that a file must have.
type Wanted struct {
	Names    []string // it is stored under one or more of these
	Shape    []int
	DType    tensor.DType
	AnyFloat bool // if DType is a float, another will do
	// Sharding, if set, asks for this rank's part alone. Shape is still that of the whole.
	Sharding *trace.Sharding
}

// Take returns some of the file's tensors, in their stored dtypes. It checks them all before it reads any.
func (f *File) Take(wanted ...Wanted) ([]*tensor.Tensor, error) {
	found, err := f.claim(wanted)
	if err != nil {
		return nil, err
	}
	return readAll(found)
}

// TakeRest is [File.Take] for all the tensors that are left. Any other is an error.
func (f *File) TakeRest(wanted ...Wanted) ([]*tensor.Tensor, error) {
	found, err := f.claim(wanted)
	if err = cmp.Or(err, f.CheckRest()); err != nil {
		return nil, err
	}
	return readAll(found)
}

// CheckRest is [File.TakeRest] without the reading.
func (f *File) CheckRest(wanted ...Wanted) error {
	if _, err := f.claim(wanted); err != nil || len(f.unclaimed) == 0 {
		return err
	}
	return fmt.Errorf("%s has tensor %s, for which %s has no place", f.path, f.unclaimed[f.Left()[0]].Name, f.reader)
}

// Claim is [File.Take] without the reading, for a tensor that has one name.
func (f *File) Claim(w Wanted) (safetensors.Tensor, error) {
	found, err := f.claim([]Wanted{w})
	if err != nil {
		return safetensors.Tensor{}, err
	}
	return found[0][0], nil
}

// ShapeOf returns the shape of a tensor that is yet to be taken, or nil.
func (f *File) ShapeOf(name string) []int { return f.unclaimed[name].Shape }

// claim returns the copies of each wanted tensor.
func (f *File) claim(wanted []Wanted) ([][]safetensors.Tensor, error) {
	found := make([][]safetensors.Tensor, len(wanted))
	for i, w := range wanted {
		for _, name := range w.Names {
			stored, ok := f.unclaimed[name]
			if !ok {
				continue
			}
			if err := f.check(stored, w); err != nil {
				return nil, err
			}
			found[i] = append(found[i], OwnRows(stored, w.Sharding))
			delete(f.unclaimed, name)
		}
		if found[i] == nil {
			return nil, fmt.Errorf("%s has no tensor %s, which %s calls for", f.path, w.Names[0], f.reader)
		}
	}
	return found, nil
}

func (f *File) check(stored safetensors.Tensor, w Wanted) error {
	dtype, err := DType(stored)
	if err != nil {
		return err
	}
	if converts := w.AnyFloat && dtype.IsFloat() && w.DType.IsFloat(); dtype != w.DType && !converts {
		return fmt.Errorf("%s: tensor %s is %s, but %s calls for %s", f.path, stored.Name, dtype, f.reader, w.DType)
	}
	return CheckShape(stored, w.Shape, f.reader)
}

func readAll(found [][]safetensors.Tensor) (tensors []*tensor.Tensor, err error) {
	tensors = make([]*tensor.Tensor, len(found))
	for i, copies := range found {
		if tensors[i], err = ReadTied(copies...); err != nil {
			return nil, err
		}
	}
	return tensors, nil
}

// Discard frees a tensor that was read only to be copied, and gives its memory back to the system.
func Discard(t *tensor.Tensor) {
	t.Free()
	backend.Pool.Trim()
}
