package ptx

import "github.com/gocompile/gocompile/graph/kernel"

func (b *binder) loops(calls []kernel.Call) { panic("ptx: no generator for this kind of kernel") }
