// Package doctor is the work behind the doctor command: it says what this machine has, and checks a GPU's
// kernels against the CPU's.
package doctor

import (
	"fmt"
	"os"
	goruntime "runtime"

	"github.com/gocompile/gocompile/codegen/cpu"
	"github.com/gocompile/gocompile/codegen/llvm"
	"github.com/gocompile/gocompile/runtime"
	"github.com/gocompile/gocompile/runtime/cuda"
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

// Survey looks for what training can use. Only the first finding, libLLVM, is needed. The last is the GPU of
// the given name, which becomes the process's device if it is found.
func Survey(device string) []Finding {
	var findings []Finding
	if library, err := llvm.Load(); err != nil {
		findings = append(findings, finding("libLLVM", "", err))
	} else {
		vectors := fmt.Sprintf("%s on %s, %s", cpu.NewTarget(library.HostFeatures).Name, library.HostCPU, units.Count(goruntime.GOMAXPROCS(0), "core"))
		findings = append(findings, finding("libLLVM", library.Version+", "+library.Path, nil), finding("vectors", vectors, nil),
			finding("PTX", "kernels can be generated for sm_90a", library.CheckPTX()))
	}
	name, _, err := mpi.Find()
	return append(findings, finding("MPI", name, err), findNCCL(), findGPU(device))
}

func findNCCL() Finding {
	library, err := nccl.Load()
	if err != nil {
		return finding("NCCL", "", err)
	}
	return finding("NCCL", library.Version+", "+library.Name, nil)
}

func findGPU(device string) Finding {
	if err := runtime.SetDevice(device); err != nil {
		if !cuda.Built {
			err = fmt.Errorf("%s; %w", describeDriver(), err)
		}
		return finding("GPU", "", err)
	}
	p, _ := runtime.CurrentDevice().GPU()
	return finding("GPU", fmt.Sprintf("%s, %s, %s", p.Name, units.Count(p.Multiprocessors, "multiprocessor"), units.Bytes(p.MemoryBytes)), nil)
}

// describeDriver tells a build that cannot load the driver whether another could.
func describeDriver() string {
	for _, file := range []string{"/dev/nvidiactl", "/dev/dxg"} { // the second is WSL's
		if _, err := os.Stat(file); err == nil {
			return "a GPU's driver is installed"
		}
	}
	return "no NVIDIA driver was found"
}
