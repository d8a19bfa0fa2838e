package main

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"github.com/gocompile/gocompile/cmd/gocompile/internal/vetdriver"
)

func vetCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "vet PACKAGES",
		Short: "Find likely graph breaks without running the code",
		Long: `Follow the functions given to gocompile.Compile, across packages, and report where
they need a tensor's value on the host. A //gocompile:allow comment marks a deliberate break.
The exit status is 1 if there are findings.`,
		Example: `  gocompile vet ./...
  gocompile vet --fix ./model
  go vet -vettool=$(which gocompile) ./...`,
		Args: cobra.MinimumNArgs(1),
	}
	fix := cmd.Flags().Bool("fix", false, "apply the suggested edits, and report the findings that remain")
	tests := cmd.Flags().Bool("tests", false, "check test files too")
	cmd.RunE = func(cmd *cobra.Command, patterns []string) error {
		findings, err := vetdriver.Check(patterns, *tests)
		if err == nil && *fix {
			findings, err = fixAndCheck(cmd, findings, patterns, *tests)
		}
		if err != nil || len(findings) == 0 {
			return failed(err)
		}
		var text strings.Builder
		for _, f := range findings {
			fmt.Fprintln(&text, formatNote(f.Note))
			for _, link := range f.Chain {
				fmt.Fprintln(&text, "\t"+formatNote(link))
			}
		}
		if _, err := fmt.Fprint(cmd.OutOrStdout(), &text); err != nil {
			return failed(err)
		}
		return failed(fmt.Errorf("likely graph breaks: %d", len(findings)))
	}
	return cmd
}

// fixAndCheck checks again if it changed anything, so that what remains is reported at its new place.
func fixAndCheck(cmd *cobra.Command, findings []vetdriver.Finding, patterns []string, tests bool) ([]vetdriver.Finding, error) {
	fixed, err := vetdriver.Fix(findings)
	if err != nil || fixed == 0 {
		return findings, err
	}
	cmd.PrintErrln("graph breaks fixed:", fixed)
	return vetdriver.Check(patterns, tests)
}

func formatNote(n vetdriver.Note) string {
	if dir, err := os.Getwd(); err == nil {
		if short, err := filepath.Rel(dir, n.Position.Filename); err == nil && filepath.IsLocal(short) {
			n.Position.Filename = short
		}
	}
	return fmt.Sprintf("%s: %s", n.Position, n.Message)
}
