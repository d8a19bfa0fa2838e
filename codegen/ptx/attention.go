package ptx

import "github.com/gocompile/gocompile/graph/kernel"

func (b *binder) attention(c kernel.Call) { panic("ptx: no generator for this kind of kernel") }

func (b *binder) attentionGrad(c kernel.Call) { panic("ptx: no generator for this kind of kernel") }
