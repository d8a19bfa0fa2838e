package main

import (
	"github.com/spf13/cobra"

	"github.com/gocompile/gocompile/internal/train"
)

func trainCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "train",
		Short: "Train or fine-tune a Llama or Llama 4 model",
		Long: `Train or fine-tune a Llama or Llama 4 model with AdamW.
With no flags, train a small built-in Llama 4 on a built-in text.`,
		Example: `  gocompile train
  gocompile train --data notes.txt --steps 1000
  gocompile train --model Llama-3.2-1B --data tokens.jsonl --lora 8 --save tuned`,
		Args: cobra.NoArgs,
	}
	flags := addStepFlags(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		o, err := flags.resolve(cmd)
		if err != nil {
			return err
		}
		out := newProgress(cmd, flags.json, o.Steps)
		summary, err := train.Run(o, out)
		out.stop()
		if err != nil {
			return failed(err)
		}
		return failed(out.summarize(summary))
	}
	return cmd
}
