package endtoend

import (
	"os"
	"path"
	"testing"

	"golang.org/x/tools/go/packages"
)

// TestTypeChecksOnOtherPlatforms checks from source, which takes seconds where compiling for each would take minutes.
func TestTypeChecksOnOtherPlatforms(t *testing.T) {
	for _, platform := range []string{"linux/arm64", "darwin/arm64"} {
		goos, goarch := path.Dir(platform), path.Base(platform)
		loaded, err := packages.Load(&packages.Config{
			Mode: packages.LoadAllSyntax, Dir: root,
			Env: append(os.Environ(), "CGO_ENABLED=0", "GOOS="+goos, "GOARCH="+goarch),
		}, "./...")
		check(t, err)
		for p := range packages.Postorder(loaded) {
			for _, fault := range p.Errors {
				t.Errorf("%s: %v", platform, fault)
			}
		}
	}
}
