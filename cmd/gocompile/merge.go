package main

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/gocompile/gocompile/cmd/gocompile/internal/train"
)

func mergeCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "merge",
		Short: "Fold a PEFT adapter into its base model",
		Long: `Write a whole model that computes what a base model does with an adapter.
The adapter may be LoRA or DoRA, from train or from PEFT.`,
		Example: `  gocompile merge --model tuned --save merged
  gocompile merge --model Llama-3.2-1B --adapter tuned --save merged --save-dtype bf16`,
		Args: cobra.NoArgs,
	}
	flags, f := borrowStepFlags(cmd, "model", "adapter", "save", "save-dtype", "threads"), cmd.Flags()
	f.Lookup("model").DefValue, flags.options.Model = "", ""
	f.Lookup("model").Usage = "the base model's folder `DIR`, or an adapter's that says where its base is"
	f.Lookup("save").Usage = "write the whole model to the Hugging Face folder `DIR`"
	f.Lookup("save-dtype").Usage = "save all weights as f32, bf16 or f16 (default: changed ones f32, the others as stored)"
	cmd.RunE = func(*cobra.Command, []string) error {
		if flags.options.Model == "" { // the adapter may say
			flags.options.Model, flags.options.Adapter = flags.options.Adapter, ""
		}
		o, err := flags.resolve(cmd)
		switch {
		case err != nil:
			return err
		case o.Model == "":
			return errors.New("--model is needed: an adapter's folder, or a base model's with --adapter DIR")
		case o.Save == "":
			return errors.New("--save is needed: the folder for the whole model")
		}
		o.Device = "cpu"
		status := newStatus(cmd)
		err = train.Merge(o, status.Warn)
		if status.stop(); err == nil {
			_, err = fmt.Fprintln(cmd.OutOrStdout(), "saved in", o.Save)
		}
		return failed(err)
	}
	return cmd
}
