package main

import (
	"cmp"
	"errors"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/gocompile/gocompile/cmd/gocompile/internal/train"
	"github.com/gocompile/gocompile/runtime/ranks"
)

func trainCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "train",
		Short: "Train or fine-tune a language model",
		Long: `Train or fine-tune a language model with AdamW.
With no flags, train a small built-in Llama 4 on a built-in text.`,
		Example: `  gocompile train
  gocompile train --data notes.txt --steps 1000
  gocompile train --model stories260K --data plays.txt --validation held-out.txt --epochs 2 --shuffle
  gocompile train --model Llama-3.2-1B-Instruct --data chats.jsonl --seq 1024 --epochs 2 --shuffle --validation 0.05 --lora 8 --save tuned
  gocompile train --resume tuned
  mpirun -n 8 --bind-to none gocompile train --fsdp --device cuda --model Llama-3-8B --data tokens.jsonl`,
		Args: cobra.NoArgs,
	}
	flags := addStepFlags(cmd)
	f := cmd.Flags()
	f.Float64Var(&flags.options.Epochs, "epochs", 0, "in place of --steps, pass `N` times over the data")
	f.StringVar(&flags.options.Validation, "validation", "", "report the loss on `FILE`, or on a share of the data such as 0.05 that is held out, before the first step and after the last")
	f.IntVar(&flags.options.ValidateEvery, "validate-every", 0, "also report it after every `N` steps")
	f.IntVar(&flags.options.SaveEvery, "save-every", 0, "also save after every `N` steps")
	f.BoolVar(&flags.options.KeepBest, "keep-best", false, "also keep the checkpoint with the lowest validation loss, in the subfolder best")
	f.StringVar(&flags.options.LoRASave, "lora-save", train.SaveMerged, "save the model with its adapters merged in, or the adapter alone in PEFT's layout: merged or adapter")
	checkpoint := f.String("resume", "", "go on from the checkpoint in `DIR`, with its flags, and save there")
	log := f.String("log", "", "write to `FILE` the lines that --json prints")
	profile := f.String("profile", "", "write a trace of steps and kernels, which Perfetto opens, to `FILE`")
	cmd.RunE = onRanks(&flags.options, func(cmd *cobra.Command) error {
		if err := refuseEmpty(f, "resume", "validation", "log", "profile"); err != nil {
			return err
		}
		out := newProgress(cmd, flags.json)
		if flags.followAdapter(f); *checkpoint != "" {
			if err := resume(*checkpoint, f, &flags.options, out.Warn); err != nil {
				return err
			}
		}
		o, err := flags.resolve(cmd)
		if err != nil {
			return err
		}
		switch {
		case f.Changed("epochs") && o.Epochs == 0:
			return errors.New("--epochs is 0, but must be more")
		case f.Changed("epochs") && f.Changed("steps"):
			return errors.New("--epochs and --steps both say how long to train: give one")
		case f.Changed("validate-every") && o.Validation == "":
			return errors.New("--validate-every needs --validation FILE")
		case o.KeepBest && o.Validation == "":
			return errors.New("--keep-best needs --validation FILE")
		}
		if ranks.Current().Rank > 0 {
			*profile, *log = "", ""
		}
		if _, watched := out.(*barProgress); watched && o.Save == "" && len(o.Data) > 0 {
			out.Warn("without --save DIR, the trained model is not kept")
		}
		if *log != "" {
			logged, err := openLog(*log, o, out)
			if err != nil {
				return failed(err)
			}
			defer func() { logged.check(logged.file.Close()) }()
			out = logged
		}
		o.Progress = out.Progress
		observer := &interruptible{progress: out, saves: o.Save != ""}
		defer observer.close()
		summary, err := train.RunProfiled(o, observer, *profile)
		out.stop()
		switch {
		case errors.Is(err, train.ErrInterrupted):
			return interruptError{err, cmp.Or(int(observer.first.Load()), int(syscall.SIGTERM))} // another rank may have had the signal
		case err != nil:
			return failed(err)
		}
		return failed(out.summarize(summary))
	})
	return cmd
}

// interruptible stops a run at a signal, once there are steps to lose and a folder to save them in.
// Otherwise a signal ends the process as it would any other.
type interruptible struct {
	progress
	interrupter
	saves bool
}

func (i *interruptible) Begin(taken, steps int) {
	if i.progress.Begin(taken, steps); i.saves {
		i.listen(i.notify)
	}
}

func (i *interruptible) Step(s train.Step) error {
	err := i.progress.Step(s)
	if i.first.Load() != 0 {
		return train.ErrInterrupted
	}
	return err
}
