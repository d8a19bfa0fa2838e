package main

import (
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/gocompile/gocompile/internal/train"
)

func explainCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "explain",
		Short: "Show the graphs, breaks, kernels and memory of a training step",
		Long: `Plan one step of train, over full batches, and show what the compiler makes of it.
Only the model's config.json is read and no weights are allocated, so the model
may be far larger than this machine.`,
		Example: `  gocompile explain
  gocompile explain --model Llama-4-Scout --seq 8192 --checkpoint-activations --json`,
		Args: cobra.NoArgs,
	}
	flags := addStepFlags(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		o, err := flags.resolve(cmd)
		if err != nil {
			return err
		}
		e, err := train.Explain(o)
		switch {
		case err != nil:
		case flags.json:
			err = json.NewEncoder(cmd.OutOrStdout()).Encode(e)
		default:
			_, err = io.WriteString(cmd.OutOrStdout(), describe(e))
		}
		return failed(err)
	}
	return cmd
}

func describe(e train.Explanation) string {
	var text strings.Builder
	fmt.Fprintf(&text, "parameters  %d, of which %d are trained\n", e.Parameters, e.Trainable)
	fmt.Fprintf(&text, "graphs      %d\n", e.Graphs)
	if e.Graphs == 0 {
		return text.String()
	}
	fmt.Fprintf(&text, "memory      %s at the peak, of which %s is scratch\n", formatBytes(e.PeakBytes), formatBytes(e.ScratchBytes))

	fmt.Fprintf(&text, "breaks      %d\n", len(e.Breaks))
	for _, b := range e.Breaks {
		fmt.Fprintf(&text, "  %s:%d: %s (%s)\n    %s\n", b.File, b.Line, b.Reason, count(b.Count, "time"), b.Hint)
	}
	fmt.Fprintf(&text, "recompiles  %d\n", len(e.Recompiles))
	for _, r := range e.Recompiles {
		fmt.Fprintf(&text, "  %s:%d: %s was %s, is now %s\n", r.File, r.Line, r.Guard, r.Was, r.Now)
	}

	fmt.Fprintf(&text, "kernels     %d\n", len(e.Kernels))
	launches, ops := map[string]int{}, map[string]int{}
	for _, k := range e.Kernels {
		launches[k.Kind]++
		ops[k.Kind] += k.Ops
	}
	for _, kind := range slices.Sorted(maps.Keys(launches)) {
		fmt.Fprintf(&text, "  %5d %-14s from %s\n", launches[kind], kind, count(ops[kind], "operation"))
	}
	return text.String()
}
