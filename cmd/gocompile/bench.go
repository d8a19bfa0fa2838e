package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"github.com/gocompile/gocompile/cmd/gocompile/internal/train"
	"github.com/gocompile/gocompile/internal/profile"
	"github.com/gocompile/gocompile/runtime/units"
)

const benchSteps = "11"

func benchCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "bench",
		Short: "Time a training step eager and compiled, and each kernel against the machine's peak",
		Long: `Train two copies of a model, one eagerly and one compiled, and time their steps in turn.
Then list the compiled step's kernels, each against this machine's measured peak
of arithmetic or of memory bandwidth.`,
		Example: `  gocompile bench
  gocompile bench --model tiny-llama --batch 1 --seq 16 --steps 200 --top 0
  gocompile bench --model Llama-3.2-1B --data tokens.jsonl --lora 8 --steps 3 --json`,
		Args: cobra.NoArgs,
	}
	flags, f := addTrialFlags(cmd, benchSteps), cmd.Flags()
	f.Lookup("steps").Usage = "timed steps of each copy"
	top := f.Int("top", 20, "list the `N` kernels that take longest, or with 0 all; JSON has all")

	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		o, err := flags.resolve(cmd)
		switch {
		case err != nil:
			return err
		case o.Save != "":
			return errors.New("bench saves nothing: leave out --save")
		case o.Compile == train.Parts{}:
			return errors.New("--compile none leaves nothing to time against eager")
		case *top < 0:
			return fmt.Errorf("--top is %d, but must be at least 0", *top)
		}
		b, err := train.Bench(o, func(message string) { cmd.PrintErrln("gocompile: warning:", message) })
		switch {
		case err != nil:
		case flags.json:
			err = json.NewEncoder(cmd.OutOrStdout()).Encode(b)
		default:
			err = printBenchmark(cmd.OutOrStdout(), b, *top)
		}
		return failed(err)
	}
	return cmd
}

func printBenchmark(w io.Writer, b train.Benchmark, top int) error {
	timing := func(t train.Timing) string {
		return fmt.Sprintf("%s a step (%s to %s), %s",
			profile.Seconds(t.Seconds), profile.Seconds(t.Fastest), profile.Seconds(t.Slowest), units.Count(t.Launches, "launch"))
	}
	_, err := fmt.Fprintf(w, "eager     %s\ncompiled  %s\nspeedup   %.2fx, by the medians of %s each, taken in turn\n\n",
		timing(b.Eager), timing(b.Compiled), b.Speedup, units.Count(b.Steps, "step"))
	if err != nil {
		return err
	}
	return b.WriteText(w, top)
}
