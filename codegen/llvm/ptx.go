package llvm

import "fmt"

// gpu returns an architecture in PTX 8.3, the first with a fence for tensor maps. Drivers from CUDA 12.3 on load it.
func gpu(architecture string) Machine {
	return Machine{Triple: "nvptx64-nvidia-cuda", CPU: architecture, Features: "+ptx83"}
}

// oldestForPTX is the first version of LLVM that knows sm_90a.
const oldestForPTX = 18

// CheckPTX returns why the library cannot generate PTX, or nil if it can.
func (l *Library) CheckPTX() error {
	var major int
	_, _ = fmt.Sscanf(l.Version, "%d", &major) // an unknown version is an old one
	switch {
	case l.noPTX != nil:
		return fmt.Errorf("%s has no NVPTX back end; %s", l.Path, installAdvice())
	case major < oldestForPTX:
		return fmt.Errorf("code for a GPU needs LLVM %d or later, and %s is older; %s", oldestForPTX, l.Path, installAdvice())
	}
	return nil
}

// PTX turns a module in LLVM's text form into PTX for an architecture, such as "sm_80".
func (l *Library) PTX(ir, architecture string) (string, error) {
	if err := l.CheckPTX(); err != nil {
		return "", err
	}
	return l.Assembly(gpu(architecture), ir)
}

// PTXIdentity returns everything but the IR on which the result of PTX depends.
func (l *Library) PTXIdentity(architecture string) string {
	return fmt.Sprintf("%q %q %q %q", l.Path, l.Version, gpu(architecture), passes)
}
