package main

import (
	"encoding/json"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/gocompile/gocompile/codegen/cache"
	"github.com/gocompile/gocompile/runtime/units"
)

func cacheCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "cache",
		Short: "Show the kernel cache's place and size",
		Long: `Show where generated kernels are kept between runs, and how much room they take.
` + cache.Variable + ` names another folder, or is "off".`,
		Example: `  gocompile cache
  gocompile cache clean`,
		Args: cobra.NoArgs,
	}
	asJSON := cmd.PersistentFlags().Bool("json", false, "print JSON")
	// The format takes a count of kernels, their size and the folder.
	report := func(format string, measure func(cache.Cache) (cache.Usage, error)) func(*cobra.Command, []string) error {
		return func(cmd *cobra.Command, _ []string) error {
			c, out := cache.Default(), cmd.OutOrStdout()
			usage, err := measure(c)
			switch {
			case err != nil:
			case *asJSON:
				err = json.NewEncoder(out).Encode(struct {
					Folder string `json:"folder"`
					cache.Usage
				}{c.Folder, usage})
			case c.Folder == "":
				_, err = fmt.Fprintf(out, "the kernel cache is off: set %s to a folder to keep kernels between runs\n", cache.Variable)
			default:
				_, err = fmt.Fprintf(out, format, units.Count(usage.Entries, "kernel"), units.Bytes(int(usage.Bytes)), c.Folder)
			}
			return failed(err)
		}
	}
	cmd.RunE = report("%s (%s) in %s\n", cache.Cache.Usage)
	cmd.AddCommand(&cobra.Command{
		Use:     "clean",
		Short:   "Empty the kernel cache",
		Long:    "Remove every kernel from the cache. Other files in its folder stay, and running jobs are not harmed.",
		Example: "  gocompile cache clean",
		Args:    cobra.NoArgs,
		RunE:    report("removed %s (%s) from %s\n", cache.Cache.Clean),
	})
	return cmd
}
