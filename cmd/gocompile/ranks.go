package main

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"strconv"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/gocompile/gocompile/cmd/gocompile/internal/train"
	"github.com/gocompile/gocompile/nn/fsdp"
	"github.com/gocompile/gocompile/runtime/ranks"
	"github.com/gocompile/gocompile/runtime/ranks/mpi"
)

// onRanks makes run the work of one rank, if --fsdp asks for that. Rank 0 alone prints its progress, and
// of the ranks that fail, the first alone says why.
func onRanks(o *train.Options, run func(*cobra.Command) error) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, _ []string) error {
		if !o.FSDP {
			if n := mpi.Launched(); n > 1 && !o.Offload {
				cmd.PrintErrf("gocompile: warning: %d ranks were started, but without --fsdp each trains a model of its own\n", n)
			}
			return run(cmd)
		}
		fsdp.SetTimeout(o.Timeout)
		if err := fsdp.Join(); err != nil {
			return failed(err)
		}
		if fsdp.Rank() > 0 {
			cmd.SetOut(io.Discard)
			cmd.SetErr(io.Discard)
		}
		own := run(cmd)
		verdict := ranks.Leave(own)
		if errors.Is(verdict, ranks.ErrElsewhere) {
			cmd.Root().SetErr(io.Discard)
		}
		return cmp.Or(own, failed(verdict))
	}
}

// checkRanks refuses to shard among ranks that are not training together, or in a way that does not fit their number.
func checkRanks(o train.Options, f *pflag.FlagSet) error {
	if n := mpi.Launched(); n > 1 && ranks.Current().Size != n && (o.FSDP || o.Offload) {
		return fmt.Errorf("%d ranks were started, and only train --fsdp runs on several", n)
	}
	for _, name := range []string{"replicas", "expert-parallel", "gather", "timeout"} {
		if f.Changed(name) && !o.FSDP {
			return fmt.Errorf("--%s needs --fsdp", name)
		}
	}
	return o.Check(max(o.Ranks, ranks.Current().Size))
}

// A checkpoint records --accum as one process would have been given it: for all ranks together.

func recordAccum(o train.Options) { o.Flags["accum"] = strconv.Itoa(o.Accum * ranks.Current().Size) }

// dealAccum turns the recorded --accum into that of each of the present ranks.
func dealAccum(state *train.State, given bool, warn func(string)) {
	n := ranks.Current().Size
	total, err := strconv.Atoi(state.Flags["accum"])
	if err != nil || n == 1 {
		return
	}
	each := max(1, (total+n/2)/n)
	if state.Flags["accum"] = strconv.Itoa(each); each*n != total && !given {
		warn(fmt.Sprintf("%d ranks cannot share the %d micro-batches that a step had up to step %d: it now has %d", n, total, state.Step, each*n))
	}
}
