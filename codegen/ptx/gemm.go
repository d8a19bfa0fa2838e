package ptx

import "github.com/gocompile/gocompile/graph/kernel"

func (b *binder) gemm(c kernel.Call) { panic("ptx: no generator for this kind of kernel") }
