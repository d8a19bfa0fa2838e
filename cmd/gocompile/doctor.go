package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/spf13/cobra"

	"github.com/gocompile/gocompile/cmd/gocompile/internal/doctor"
	"github.com/gocompile/gocompile/internal/profile"
	"github.com/gocompile/gocompile/runtime"
	"github.com/gocompile/gocompile/runtime/units"
)

func doctorCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "doctor",
		Short: "Say what this machine has, and check a GPU's kernels",
		Long: `List what was found of libLLVM, vector units, MPI, NCCL and a GPU, and how to install what was not.
With a GPU, check each kind of kernel against the CPU, and time it. One that hangs or faults does not stop the rest.
It fails without libLLVM, if a kernel is wrong, or if the GPU that --device names is missing.`,
		Example: `  gocompile doctor
  gocompile doctor --device cuda:1
  gocompile doctor --device sim --json`,
		Args: cobra.NoArgs,
	}
	var examiner doctor.Examiner
	device := &examiner.Device
	cmd.Flags().StringVar(device, "device", "cuda", "the GPU to check: cuda, cuda:N or sim")
	cmd.Flags().DurationVar(&examiner.Limit, "timeout", time.Minute, "the time after which a kind of kernel is taken to hang")
	only := cmd.Flags().String("only", "", "check just the kinds of kernel whose names hold this text")
	asJSON := cmd.Flags().Bool("json", false, "print JSON")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if *device == "cpu" || runtime.CheckDeviceName(*device) != nil {
			return fmt.Errorf("--device is %q, but must be cuda, cuda:N or sim", *device)
		}
		if examiner.Limit <= 0 {
			return fmt.Errorf("--timeout is %v, but must be positive", examiner.Limit)
		}
		text := cmd.OutOrStdout()
		if *asJSON {
			text = io.Discard
		}
		d, err := diagnose(text, &examiner, *only, cmd.Flags().Changed("device"))
		if *asJSON {
			err = errors.Join(err, json.NewEncoder(cmd.OutOrStdout()).Encode(d))
		}
		return failed(err)
	}
	return cmd
}

type diagnosis struct {
	Findings []doctor.Finding `json:"findings"`
	Kernels  []doctor.Verdict `json:"kernels"`
}

// diagnose writes each line as it is known, since a GPU's kernels take a while to build.
func diagnose(w io.Writer, examiner *doctor.Examiner, only string, required bool) (d diagnosis, err error) {
	say := func(format string, args ...any) {
		_, failure := fmt.Fprintf(w, format+"\n", args...)
		err = errors.Join(err, failure)
	}
	defer examiner.Close()
	d = diagnosis{append(doctor.Survey(), examiner.Open()), []doctor.Verdict{}}
	for _, f := range d.Findings {
		say("%-9s%-9s%s", f.Name, map[bool]string{true: "ok", false: "missing"}[f.Found], f.Detail)
	}
	switch gpu := d.Findings[len(d.Findings)-1]; {
	case !d.Findings[0].Found:
		return d, errors.New("without libLLVM, everything runs in the slow reference interpreter")
	case !gpu.Found && required:
		return d, fmt.Errorf("%s cannot be used", examiner.Device)
	case !gpu.Found:
		return d, err
	}

	say("\n%-30s%-7s%s", "kernel", "", "differs from the CPU by")
	wrong := 0
	failure := examiner.Examine(only, func(v doctor.Verdict) {
		if d.Kernels = append(d.Kernels, v); v.Fault != "" {
			wrong++
			say("%-30s%-7s%s", v.Name, "WRONG", v.Fault)
			return
		}
		say("%-30s%-7s%.1e%s", v.Name, "ok", v.Error, speedOf(v))
	})
	if wrong > 0 {
		failure = errors.Join(fmt.Errorf("%s of kernel failed", units.Count(wrong, "kind")), failure)
	} else if len(d.Kernels) == 0 {
		failure = fmt.Errorf("no kind of kernel has %q in its name", only)
	}
	return d, errors.Join(err, failure)
}

func speedOf(v doctor.Verdict) string {
	switch {
	case v.Seconds == 0:
		return ""
	case v.TFLOPs > 0:
		return fmt.Sprintf("   %.3g TFLOP/s, in %s", v.TFLOPs, profile.Seconds(v.Seconds))
	}
	return fmt.Sprintf("   %.3g TB/s, in %s", v.TBPerSecond, profile.Seconds(v.Seconds))
}
