package cuda

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/gocompile/gocompile/runtime/gpu/driver"
)

func TestChoosesTheGPUOfTheLocalRank(t *testing.T) {
	for _, c := range []struct {
		ordinal, count int
		mpi, slurm     string
		want           string
	}{
		{Local, 8, "", "", "0"},
		{Local, 8, "3", "", "3"},
		{Local, 8, "", "5", "5"},
		{Local, 8, "3", "0", "3"}, // mpirun inside an allocation
		{Local, 1, "3", "", "0"},
		{2, 8, "3", "", "2"},
		{Local, 2, "2", "", "OMPI_COMM_WORLD_LOCAL_RANK is 2, but this process can see 2 GPUs"},
		{1, 1, "", "", "the device is cuda:1, but this process can see 1 GPU "},
		{Local, 0, "", "", "the device is cuda, but this process can see 0 GPUs"},
	} {
		t.Setenv("OMPI_COMM_WORLD_LOCAL_RANK", c.mpi)
		t.Setenv("SLURM_LOCALID", c.slurm)
		ordinal, err := choose(c.ordinal, c.count)
		got := fmt.Sprint(ordinal)
		if err != nil {
			got = err.Error()
		}
		if !strings.HasPrefix(got, c.want) {
			t.Errorf("%+v: got %s", c, got)
		}
	}
}

func TestRefusesOtherHardware(t *testing.T) {
	for want, err := range map[string]error{
		"<nil>":                         checkArchitecture(driver.Properties{Major: 8}),
		"T4 has compute capability 7.5": checkArchitecture(driver.Properties{Name: "T4", Major: 7, Minor: 5}),
		"is for CUDA 12.2, but":         checkDriver(12020),
		"nil":                           checkDriver(12030),
	} {
		if !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestSaysWhatToInstall(t *testing.T) {
	err := open(filepath.Join(t.TempDir(), "libcuda.so.1"))
	if said := fmt.Sprint(err); !strings.Contains(said, "no NVIDIA driver was found") || !strings.Contains(said, "ubuntu-drivers install") {
		t.Errorf("got %v", err)
	}
}
