// Package doctor is the work behind the doctor command: it says what this machine has, and checks a GPU's
// kernels against the CPU's.
package doctor

import (
	"fmt"
	goruntime "runtime"

	"github.com/gocompile/gocompile/codegen/cpu"
	"github.com/gocompile/gocompile/codegen/llvm"
	"github.com/gocompile/gocompile/runtime"
	"github.com/gocompile/gocompile/runtime/cuda/nccl"
	"github.com/gocompile/gocompile/runtime/ranks/mpi"
	"github.com/gocompile/gocompile/runtime/units"
)

// Finding is one thing that was looked for.
type Finding struct {
	Name   string `json:"name"`
	Found  bool   `json:"found"`
	Detail string `json:"detail"` // what it is, or else how to get it
}

func finding(name, detail string, err error) Finding {
	if err != nil {
		return Finding{name, false, err.Error()}
	}
	return Finding{name, true, detail}
}

// Survey looks for what training can use, but for a GPU. Only the first finding, libLLVM, is needed.
func Survey() []Finding {
	var findings []Finding
	if library, err := llvm.Load(); err != nil {
		findings = append(findings, finding("libLLVM", "", err))
	} else {
		vectors := fmt.Sprintf("%s on %s, %s", cpu.NewTarget(library.HostFeatures).Name, library.HostCPU, units.Count(goruntime.GOMAXPROCS(0), "core"))
		findings = append(findings, finding("libLLVM", library.Version+", "+library.Path, nil), finding("vectors", vectors, nil),
			finding("PTX", "kernels can be generated for sm_80 and later", library.CheckPTX()))
	}
	name, _, err := mpi.Find()
	return append(findings, finding("MPI", name, err), findNCCL())
}

func findNCCL() Finding {
	library, err := nccl.Load()
	if err != nil {
		return finding("NCCL", "", err)
	}
	return finding("NCCL", library.Version+", "+library.Name, nil)
}

// findGPU makes the GPU the process's device.
func findGPU(device string) Finding {
	if err := runtime.SetDevice(device); err != nil {
		return finding("GPU", "", err)
	}
	p, _ := runtime.CurrentDevice().GPU()
	return finding("GPU", fmt.Sprintf("%s, %s, %s", p.Name, units.Count(p.Multiprocessors, "multiprocessor"), units.Bytes(p.MemoryBytes)), nil)
}
