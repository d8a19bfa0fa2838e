package main

import (
	"bytes"
	"errors"
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"github.com/gocompile/gocompile/cmd/gocompile/internal/train"
	"github.com/gocompile/gocompile/internal/report"
)

// maxRanks keeps a gathered weight, which has a row for each rank at the least, within bounds.
const maxRanks = 1 << 20

func explainCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "explain",
		Short: "Show the graphs, breaks, kernels and memory of a training step",
		Long: `Plan one step of train, over full batches, and show what the compiler makes of it.
Only the model's config.json is read and no weights are allocated, so the model
may be far larger than this machine.`,
		Example: `  gocompile explain --html step.html
  gocompile explain --model Llama-4-Scout --seq 8192 --checkpoint-activations --json
  gocompile explain --model Llama-3-8B --batch 1 --seq 4096 --threads 64
  gocompile explain --model tiny-llama --emit ir
  gocompile explain --model Llama-3-8B --device cuda --dtype bf16 --emit ptx
  gocompile explain --model Llama-3-8B --device cuda --dtype bf16 --fsdp --ranks 8`,
		Args: cobra.NoArgs,
	}
	flags := addStepFlags(cmd)
	cmd.Flags().IntVar(&flags.options.Ranks, "ranks", 1, "with --fsdp, plan for one of `N` ranks, and start none")
	var files explainFiles
	cmd.Flags().StringVar(&files.html, "html", "", "write a page of source, passes, kernels and memory to `FILE`")
	cmd.Flags().StringVar(&files.emit, "emit", "", "write the IR after each pass, and each kernel's LLVM IR and any PTX, under `DIR`")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		o, err := flags.resolve(cmd)
		if err != nil {
			return err
		}
		switch {
		case cmd.Flags().Changed("ranks") && !o.FSDP:
			return errors.New("--ranks needs --fsdp")
		case o.Ranks < 1 || o.Ranks > maxRanks:
			return fmt.Errorf("--ranks is %d, but must be from 1 to %d", o.Ranks, maxRanks)
		}
		if err := refuseEmpty(cmd.Flags(), "html", "emit"); err != nil {
			return err
		}
		d, err := train.Explain(o, files != explainFiles{})
		if err == nil {
			err = files.write(d)
		}
		switch {
		case err != nil:
		case flags.json:
			err = d.WriteJSON(cmd.OutOrStdout())
		default:
			err = d.WriteText(cmd.OutOrStdout())
		}
		return failed(err)
	}
	return cmd
}

// explainFiles are the paths that explain writes beside its output. Either may be empty.
type explainFiles struct{ html, emit string }

func (f explainFiles) write(d *report.Document) error {
	if f.emit != "" {
		if err := d.Emit(f.emit); err != nil {
			return err
		}
	}
	if f.html == "" {
		return nil
	}
	var page bytes.Buffer
	if err := d.WriteHTML(&page); err != nil {
		return err
	}
	return os.WriteFile(f.html, page.Bytes(), 0o666)
}
