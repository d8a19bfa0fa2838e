package report

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/gocompile/gocompile/codegen/ptx"
	"github.com/gocompile/gocompile/runtime"
)

// Emit writes the IR of the graphs whose stages were kept:
//
//	graph-1/00-recorded.ir    the graph or the program after each pass, in order
//	kernels/SYMBOL.ll         each kernel's LLVM IR
//	kernels/SYMBOL.ptx        and its PTX, if it is a GPU's
//
// It first removes the files of those forms that dir holds, which would pass for this report's.
func (d *Document) Emit(dir string) error {
	kernels := filepath.Join(dir, "kernels")
	if err := os.MkdirAll(kernels, 0o777); err != nil {
		return err
	}
	if err := removeEmitted(dir); err != nil {
		return err
	}
	written := map[string]bool{}
	var codes []ptx.Code
	for _, e := range d.entries {
		if err := e.emitStages(filepath.Join(dir, fmt.Sprint("graph-", e.number))); err != nil {
			return err
		}
		for _, code := range e.codes {
			if !written[code.Symbol] {
				written[code.Symbol], codes = true, append(codes, code)
			}
		}
		for _, use := range e.kernels() {
			if written[use.name] || e.codes != nil {
				continue
			}
			written[use.name] = true
			if err := os.WriteFile(filepath.Join(kernels, use.name+".ll"), []byte(runtime.Source(use.Kernel)), 0o666); err != nil {
				return err
			}
		}
	}
	return emitGPU(kernels, codes)
}

func emitGPU(dir string, codes []ptx.Code) error {
	sources, err := runtime.GPUSources(codes)
	if err != nil {
		return err
	}
	for _, s := range sources {
		name := filepath.Join(dir, s.Symbol)
		if err := errors.Join(os.WriteFile(name+".ll", []byte(s.IR), 0o666), os.WriteFile(name+".ptx", []byte(s.PTX), 0o666)); err != nil {
			return err
		}
	}
	return nil
}

func (p *plan) emitStages(dir string) error {
	for i, stage := range p.stages {
		if err := os.MkdirAll(dir, 0o777); err != nil {
			return err
		}
		var ir fmt.Stringer = stage.Graph
		if stage.Program != nil {
			ir = stage.Program
		}
		if err := os.WriteFile(filepath.Join(dir, fmt.Sprintf("%02d-%s.ir", i, stage.Pass)), []byte(ir.String()), 0o666); err != nil {
			return err
		}
	}
	return nil
}

func removeEmitted(dir string) error {
	hashed := "kernels/*_" + strings.Repeat("[0-9a-f]", 16)
	for _, pattern := range []string{"graph-[0-9]*/[0-9][0-9]-*.ir", hashed + ".ll", hashed + ".ptx", "kernels/check.ll", "kernels/check.ptx"} {
		names, err := fs.Glob(os.DirFS(dir), pattern)
		if err != nil {
			return err
		}
		for _, name := range names {
			if err := os.Remove(filepath.Join(dir, name)); err != nil {
				return err
			}
		}
	}
	return nil
}
