package codegen

// libm applies the C library's function of the given name to each lane of f64, or its f32 variant
// to each lane of f32. The loop over lanes is a helper, so that it is compiled once.
func libm(name string, args ...Value) Value {
	t, params := args[0].Type, make([]Type, len(args))
	if t.Elem == F32 {
		name += "f"
	}
	if t.Lanes == 1 {
		return args[0].f.Intrinsic(name, t, args...)
	}
	for i, arg := range args {
		params[i] = arg.Type
	}
	caller := args[0].f
	return caller.Call(caller.Module.Helper(name+"_"+t.String(), t, params, func(f *Func) Value {
		arrays, lane := make([]Value, len(params)), make([]Value, len(params))
		for i, param := range f.Params {
			arrays[i] = f.Stack(t.Elem, t.Lanes)
			arrays[i].Store(param)
		}
		f.Loop(f.Int(0), f.Int(t.Lanes), 1, func(at Value) {
			for i, array := range arrays {
				lane[i] = array.At(at).Load()
			}
			arrays[0].At(at).Store(f.Intrinsic(name, t.Elem.Scalar(), lane...))
		})
		return arrays[0].LoadVector(t.Lanes, Value{})
	}), args...)
}

// orLibm extends a function of f32 to f64, for which it is the C library's of the given name, or else its stand-in.
func orLibm(name string, narrow, standIn func(x Value) Value) func(x Value) Value {
	return func(x Value) Value {
		switch {
		case x.Elem != F64:
			return narrow(x)
		case x.f.Module.Freestanding:
			return Lanewise(standIn, x)
		}
		return libm(name, x)
	}
}

func power(x, y Value) Value {
	switch x, y = unify(x, y); {
	case x.Elem != F64:
		return Pow(x, y)
	case x.f.Module.Freestanding:
		return fromLanes(x.Lanes, func(i int) Value { return pow64(x.Lane(i), y.Lane(i)) })
	}
	return libm("pow", x, y)
}

func remainder(x, y Value) Value {
	if x, y = unify(x, y); x.f.Module.Freestanding {
		return fromLanes(x.Lanes, func(i int) Value { return fmod64(x.Lane(i).Convert(F64), y.Lane(i).Convert(F64)).Convert(x.Elem) })
	}
	return libm("fmod", x, y)
}
