// Package cuda drives an NVIDIA GPU through the CUDA driver, which it loads at run time. It is the compiler's own,
// and not part of the users' API.
//
// With the tag "cuda", devices, memory and streams go through gorgonia.org/cu: resources_cu.go then takes the place
// of resources.go. All else is the same in both builds.
package cuda

import (
	"fmt"
	"os"
	"strconv"

	"github.com/gocompile/gocompile/runtime/gpu/driver"
	"github.com/gocompile/gocompile/runtime/units"
)

// Local stands for the ordinal of the GPU that belongs to this process's rank on its machine.
const Local = -1

// oldestDriver is the first version of CUDA, as the driver numbers it, that loads PTX 8.3.
const oldestDriver = 12030

// choose returns which of some GPUs an ordinal stands for. A rank that sees only one has been given it
// by its launcher.
func choose(ordinal, count int) (int, error) {
	asker := fmt.Sprint("the device is cuda:", ordinal)
	if ordinal == Local {
		ordinal, asker = 0, "the device is cuda"
		for _, name := range []string{"OMPI_COMM_WORLD_LOCAL_RANK", "SLURM_LOCALID"} {
			if rank, err := strconv.ParseUint(os.Getenv(name), 10, 16); err == nil && count > 1 {
				ordinal, asker = int(rank), fmt.Sprint(name, " is ", rank)
				break
			}
		}
	}
	if ordinal >= count {
		return 0, fmt.Errorf("%s, but this process can see %s (CUDA_VISIBLE_DEVICES may hide some)", asker, units.Count(count, "GPU"))
	}
	return ordinal, nil
}

func checkDriver(version int) error {
	if version < oldestDriver {
		return fmt.Errorf("the NVIDIA driver is for CUDA %d.%d, but must be for 12.3 or later (driver 545)", version/1000, version%1000/10)
	}
	return nil
}

// checkArchitecture accepts Ampere and all that came after it.
func checkArchitecture(p driver.Properties) error {
	if p.Major < 8 {
		return fmt.Errorf("%s has compute capability %d.%d, which is older than the 8.0 that kernels need (the A100 and the RTX 30 series)", p.Name, p.Major, p.Minor)
	}
	return nil
}
