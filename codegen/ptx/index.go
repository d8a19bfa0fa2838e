package ptx

import "github.com/gocompile/gocompile/graph/kernel"

func (b *binder) gather(c kernel.Call) { panic("ptx: no generator for this kind of kernel") }

func (b *binder) scatterAdd(c kernel.Call) { panic("ptx: no generator for this kind of kernel") }

func (b *binder) sort(c kernel.Call) { panic("ptx: no generator for this kind of kernel") }

func (b *binder) scan(c kernel.Call) { panic("ptx: no generator for this kind of kernel") }
