package main

import (
	"encoding/json"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/gocompile/gocompile/cmd/gocompile/internal/train"
	"github.com/gocompile/gocompile/internal/blame"
	"github.com/gocompile/gocompile/internal/compare"
	"github.com/gocompile/gocompile/runtime/units"
)

// compareSteps is enough to reach a step that finds the optimizer's state in place.
const compareSteps = "3"

func compareCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "compare",
		Short: "Check that compiled and eager training agree",
		Long: `Take the steps of train compiled and eagerly, side by side, and compare them after each.
On a mismatch, name the first operation that differs and the pass at fault, write a
small graph that still fails, and exit with status 1.`,
		Example: `  gocompile compare
  gocompile compare --model Llama-3.2-1B --data tokens.jsonl --lora 8 --find-nan
  gocompile compare --replay /tmp/gocompile-123.graph`,
		Args: cobra.NoArgs,
	}
	flags, f := addTrialFlags(cmd, compareSteps), cmd.Flags()

	var how compare.Options
	f.BoolVar(&how.Reference, "reference", false, "also run in the reference interpreter, which is slow")
	f.BoolVar(&how.FindNaN, "find-nan", false, "fail at the first NaN, and name the operation that made it")
	replayed := f.String("replay", "", "in place of training, run again the graph `FILE` that a mismatch left")

	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if f.Changed("replay") {
			if f.NFlag() > 1 {
				return errors.New("--replay takes no other flag")
			}
			return failed(replay(cmd, *replayed))
		}
		o, err := flags.resolve(cmd)
		switch {
		case err != nil:
			return err
		case o.Save != "":
			return errors.New("compare saves nothing: leave out --save")
		case o.Compile == train.Parts{}:
			return errors.New("--compile none leaves nothing to compare with eager")
		}
		summary, err := train.Compare(o, how, func(message string) { cmd.PrintErrln("gocompile: warning:", message) })
		return failed(printComparison(cmd, flags.json, summary, err))
	}
	return cmd
}

// printComparison prints what a comparison found, and returns an error unless that is agreement.
func printComparison(cmd *cobra.Command, asJSON bool, summary compare.Summary, found error) (err error) {
	outcome := struct {
		compare.Summary
		Mismatch *compare.Mismatch `json:"mismatch,omitempty"`
		NaN      *compare.NaN      `json:"nan,omitempty"`
	}{Summary: summary}
	var text any = found
	var verdict error
	switch {
	case found == nil:
		text = fmt.Sprintf("compiled and eager agree on %s over %s (%s)",
			units.Count(summary.Values, "tensor"), units.Count(summary.Steps, "step"), units.Count(summary.Graphs, "compiled graph"))
	case errors.As(found, &outcome.Mismatch):
		verdict = errors.New("the runs differ")
	case errors.As(found, &outcome.NaN):
		verdict = errors.New("the run has a NaN")
	default:
		return found
	}
	if asJSON {
		err = json.NewEncoder(cmd.OutOrStdout()).Encode(outcome)
	} else {
		_, err = fmt.Fprintln(cmd.OutOrStdout(), text)
	}
	return errors.Join(verdict, err)
}

func replay(cmd *cobra.Command, path string) error {
	c, err := blame.Load(path)
	if err != nil {
		return err
	}
	difference, err := c.Difference()
	switch {
	case err != nil:
		return fmt.Errorf("%s: %w", path, err)
	case difference != "":
		return fmt.Errorf("%s: compiled differs from the interpreter: %s", path, difference)
	}
	_, err = fmt.Fprintln(cmd.OutOrStdout(), "compiled and the interpreter agree")
	return err
}
