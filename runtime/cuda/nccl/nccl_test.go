package nccl

import (
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
)

func TestSaysHowToInstall(t *testing.T) {
	wrong := map[string]string{filepath.Join(t.TempDir(), "libnccl.so.2"): "cannot load NCCL"}
	if runtime.GOOS == "linux" {
		wrong["libm.so.6"] = "libm.so.6 is not NCCL 2.18.0 or later"
	}
	for name, want := range wrong {
		_, err := open(name)
		if said := fmt.Sprint(err); !strings.Contains(said, want) || !strings.Contains(said, "conda-forge nccl") {
			t.Errorf("%s: got %v, want %q and the command", name, err, want)
		}
	}
}

// NVIDIA's library answers these without a GPU.
func TestCallsTheLibrary(t *testing.T) {
	if os.Getenv("GOCOMPILE_NCCL") == "" {
		t.Skip("GOCOMPILE_NCCL names no library")
	}
	l, err := Load()
	if err != nil {
		t.Fatal(err)
	}
	if !strings.HasPrefix(l.Version, "2.") {
		t.Errorf("the version is %s", l.Version)
	}
	if err := (&Comm{library: l}).AsyncError(); !strings.Contains(fmt.Sprint(err), "NCCL: invalid argument") {
		t.Errorf("a null communicator gives %v", err)
	}
}
