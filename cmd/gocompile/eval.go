package main

import (
	"encoding/json"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/gocompile/gocompile/cmd/gocompile/internal/train"
	"github.com/gocompile/gocompile/runtime/units"
)

func evalCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "eval",
		Short: "Give a model's loss on a file",
		Long:  `Read data as train does, and print the model's mean loss over all of its targets.`,
		Example: `  gocompile eval --model tuned --data held-out.jsonl --seq 1024
  gocompile eval --model Llama-3.2-1B --adapter tuned --data plays.txt --dtype bf16 --json`,
		Args: cobra.NoArgs,
	}
	flags := borrowStepFlags(cmd, "model", "adapter", "data", "columns", "chat-template", "batch", "seq", "pack", "dtype", "device", "tf32", "threads", "seed", "json")
	model := cmd.Flags().Lookup("model")
	model.DefValue, flags.options.Model = "", ""
	cmd.RunE = func(*cobra.Command, []string) error {
		o, err := flags.resolve(cmd)
		if err != nil {
			return err
		}
		if o.Model == "" {
			return errNoModel
		}
		status := newStatus(cmd)
		o.Progress = status.Progress
		e, err := train.Evaluate(o, status.Warn)
		switch status.stop(); {
		case err != nil:
		case flags.json:
			err = json.NewEncoder(cmd.OutOrStdout()).Encode(e)
		default:
			_, err = fmt.Fprintf(cmd.OutOrStdout(), "loss %.4f  perplexity %.5g  over %s in %s, in %.1f s\n",
				e.Loss, e.Perplexity, units.Count(e.Tokens, "target"), units.Count(e.Rows, "row"), e.Seconds)
		}
		return failed(err)
	}
	return cmd
}

var errNoModel = errors.New("--model is needed: the folder of a model, such as one that train --save wrote")
