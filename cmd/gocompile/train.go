package main

import (
	"errors"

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
	profile := cmd.Flags().String("profile", "", "write a trace of steps and kernels, which Perfetto opens, to `FILE`")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		o, err := flags.resolve(cmd)
		if err != nil {
			return err
		}
		if *profile == "" && cmd.Flags().Changed("profile") {
			return errors.New("--profile is empty")
		}
		out := newProgress(cmd, flags.json, o.Steps)
		summary, err := train.RunProfiled(o, out, *profile)
		out.stop()
		if err != nil {
			return failed(err)
		}
		return failed(out.summarize(summary))
	}
	return cmd
}
