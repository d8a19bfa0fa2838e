package tensor_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/gocompile/gocompile/graph"
	"github.com/gocompile/gocompile/tensor"
)

// This file reads the Python values in a case, and gives them to an adaptor by name.

// sample is a tensor in a case.
type sample struct {
	DType namedType
	Shape []int
	Data  []number
}

type namedType struct{ tensor.DType }

func (d *namedType) UnmarshalText(text []byte) error {
	for d.DType = tensor.Bool; graph.Valid(d.DType); d.DType++ {
		if d.String() == string(text) {
			return nil
		}
	}
	return fmt.Errorf("%q is not a dtype", text)
}

// number is a Python bool, int or float, which its kind tells apart as Bool, I64 or F64.
type number struct {
	kind    tensor.DType
	integer int
	float   float64
}

func (n *number) UnmarshalJSON(data []byte) (err error) {
	text := strings.Trim(string(data), `"`) // as around nan and inf
	if bit := slices.Index([]string{"false", "true"}, text); bit >= 0 {
		*n = number{tensor.Bool, bit, float64(bit)}
	} else if i, notWhole := strconv.Atoi(text); notWhole == nil {
		*n = number{tensor.I64, i, float64(i)}
	} else if n.float, err = strconv.ParseFloat(text, 64); err == nil {
		n.kind = tensor.F64
	}
	return err
}

// value is a number, a string, a tensor or a list. The zero value is None.
type value struct {
	number
	text   string
	sample *sample
	list   []value
}

func (v *value) UnmarshalJSON(data []byte) error {
	switch data[0] {
	case 'n':
		return nil
	case '{':
		return json.Unmarshal(data, &v.sample)
	case '[':
		return json.Unmarshal(data, &v.list)
	case '"':
		if err := json.Unmarshal(data, &v.text); err != nil || !slices.Contains([]string{"nan", "inf", "-inf"}, v.text) {
			return err
		}
	}
	return v.number.UnmarshalJSON(data)
}

type keyword struct {
	name  string
	value value
}

// keywords keep their order, which is that of their tensors' gradients.
type keywords []keyword

func (k *keywords) UnmarshalJSON(data []byte) error {
	decoder := json.NewDecoder(bytes.NewReader(data))
	if _, err := decoder.Token(); err != nil {
		return err
	}
	for decoder.More() {
		name, err := decoder.Token()
		if err != nil {
			return err
		}
		*k = append(*k, keyword{name: fmt.Sprint(name)})
		if err := decoder.Decode(&(*k)[len(*k)-1].value); err != nil {
			return err
		}
	}
	return nil
}

// arguments are a call's values by the names of their parameters. One that is None is absent.
type arguments struct {
	t       *testing.T
	values  map[string]value
	tensors map[*sample]T
}

// bind matches the case's arguments to its adaptor's parameters, of which the first is "input".
func (c opCase) bind(t *testing.T) arguments {
	parameters := strings.Fields("input " + adaptors[c.Op].parameters)
	if len(c.Args) > len(parameters) {
		t.Fatalf("%d arguments for the parameters %v", len(c.Args), parameters)
	}
	given := slices.Clone(c.Kwargs)
	for i, v := range c.Args {
		given = append(given, keyword{parameters[i], v})
	}
	a := arguments{t, map[string]value{}, map[*sample]T{}}
	for _, k := range given {
		if !slices.Contains(parameters, k.name) {
			t.Fatalf("the parameter %q is unknown", k.name)
		}
		if v := k.value; v.kind != graph.None || v.text != "" || v.sample != nil || v.list != nil {
			a.values[k.name] = v
		}
	}
	return a
}

func (a arguments) has(name string) bool {
	_, ok := a.values[name]
	return ok
}

func (a arguments) input() T              { return a.tensor("input") }
func (a arguments) tensor(name string) T  { return a.tensors[a.values[name].sample] }
func (a arguments) flag(name string) bool { return a.values[name].integer != 0 }

func (a arguments) tensorList(name string) (list []T) {
	for _, v := range a.values[name].list {
		list = append(list, a.tensors[v.sample])
	}
	return list
}

func (a arguments) integer(name string, otherwise int) int {
	if x := a.tensor(name); x != nil {
		return x.Reshape().Ints()[0]
	}
	if !a.has(name) {
		return otherwise
	}
	return a.values[name].integer
}

func (a arguments) float(name string, otherwise float64) float64 {
	if !a.has(name) {
		return otherwise
	}
	return a.values[name].float
}

// optional returns the address of an argument's value, or nil if it is absent.
func optional[V int | float64](a arguments, name string, read func(string, V) V) *V {
	if !a.has(name) {
		return nil
	}
	return new(read(name, 0))
}

// integers reads a list, or one integer as a list of one.
func (a arguments) integers(name string) (list []int) {
	v := a.values[name]
	if v.kind != graph.None {
		return []int{v.integer}
	}
	for _, element := range v.list {
		list = append(list, element.integer)
	}
	return list
}

// choice returns the position of a string among the choices, of which the first is the default. For any
// other it returns -1, which is not a value of any of our enumerations.
func (a arguments) choice(name string, choices ...string) int {
	if !a.has(name) {
		return 0
	}
	return slices.Index(choices, a.values[name].text)
}

// operand reads a tensor, or a number that goes with the tensor beside.
func (a arguments) operand(name string, beside T) T {
	switch v := a.values[name]; v.kind {
	case tensor.Bool:
		return tensor.ScalarFor(beside, v.integer != 0)
	case tensor.I64:
		return tensor.ScalarFor(beside, v.integer)
	case tensor.F64:
		return tensor.ScalarFor(beside, v.float)
	}
	return a.tensor(name)
}

// operands reads the input and one more operand, of which either or both may be numbers.
func (a arguments) operands(other string) (x, y T) {
	beside := a.tensor(other)
	if beside == nil {
		beside = tensor.Scalar(false) // which promotes nothing
	}
	if x = a.input(); x == nil {
		x = a.operand("input", beside)
	}
	return x, a.operand(other, x)
}

// converted returns x as the dtype that the call asks for, if it does.
func (a arguments) converted(x T) T {
	if !a.has("dtype") {
		return x
	}
	var d namedType
	if err := d.UnmarshalText([]byte(a.values["dtype"].text)); err != nil {
		a.t.Fatal(err)
	}
	return x.To(d.DType)
}
