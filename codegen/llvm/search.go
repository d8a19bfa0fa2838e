package llvm

import (
	"fmt"
	"os"
	"path/filepath"
	"runtime"
)

// The dynamic loader finds a library only by its whole name, so each version is asked for. LLVM has two a year.
const oldestVersion, newestVersion = 14, 50

// versions lists LLVM's major versions, best first. Generated code is tuned on the first, and needs 18 or later for a GPU.
var versions = func() []int {
	var newer []int
	for version := 19; version <= newestVersion; version++ {
		newer = append(newer, version)
	}
	return append(newer, 18, 17, 16, 15, oldestVersion)
}()

// installedCandidates lists where libLLVM may be installed, best first. A name without a folder is
// for the dynamic loader to find. The working directory is never searched.
func installedCandidates() []string {
	var candidates []string
	for _, version := range versions {
		if runtime.GOOS == "darwin" {
			keg := fmt.Sprintf("opt/llvm@%d/lib/libLLVM.dylib", version)
			candidates = append(candidates, "/opt/homebrew/"+keg, "/usr/local/"+keg)
		} else {
			candidates = append(candidates, fileNames(version)...)
		}
		for _, folder := range installFolders(version) {
			candidates = append(candidates, within(folder, fileNames(version))...)
		}
	}
	if runtime.GOOS == "darwin" {
		return append(candidates, "/opt/homebrew/opt/llvm/lib/libLLVM.dylib", "/usr/local/opt/llvm/lib/libLLVM.dylib")
	}
	return append(candidates, unversionedName())
}

// installFolders lists the folders, outside the dynamic loader's own, where packagers put a version.
func installFolders(version int) []string {
	folders := []string{
		fmt.Sprintf("/usr/lib/llvm-%d/lib", version),                       // Debian
		fmt.Sprintf("/usr/lib64/llvm%d/lib64", version),                    // Fedora
		fmt.Sprintf("/usr/lib64/llvm%d/lib", version),                      // older Fedora
		fmt.Sprintf("/home/linuxbrew/.linuxbrew/opt/llvm@%d/lib", version), // Homebrew on Linux
		"/home/linuxbrew/.linuxbrew/opt/llvm/lib",
	}
	if conda := os.Getenv("CONDA_PREFIX"); filepath.IsAbs(conda) {
		folders = append(folders, filepath.Join(conda, "lib"))
	}
	return folders
}

// folderCandidates lists where libLLVM may be in a library folder or an installation prefix, best first.
func folderCandidates(folder string) []string {
	var names []string
	for _, version := range versions {
		names = append(names, fileNames(version)...)
	}
	names = append(names, unversionedName())
	return append(within(folder, names), within(filepath.Join(folder, "lib"), names)...)
}

// fileNames lists the names that a version's library goes by. The scheme changed with LLVM 18.
func fileNames(version int) []string {
	patterns := []string{"libLLVM.so.%d.1", "libLLVM-%d.so.1", "libLLVM-%d.so"}
	if runtime.GOOS == "darwin" {
		patterns = []string{"libLLVM.%d.1.dylib", "libLLVM-%d.dylib"}
	}
	names := make([]string, len(patterns))
	for i, pattern := range patterns {
		names[i] = fmt.Sprintf(pattern, version)
	}
	return names
}

func unversionedName() string {
	if runtime.GOOS == "darwin" {
		return "libLLVM.dylib"
	}
	return "libLLVM.so"
}

func within(folder string, names []string) []string {
	paths := make([]string, len(names))
	for i, name := range names {
		paths[i] = filepath.Join(folder, name)
	}
	return paths
}
