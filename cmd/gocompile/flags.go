package main

import (
	"cmp"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/gocompile/gocompile/cmd/gocompile/internal/dataset"
	"github.com/gocompile/gocompile/cmd/gocompile/internal/train"
	"github.com/gocompile/gocompile/runtime/ranks"
)

// presetLR is the default rate for a preset, which is tiny and starts from random weights.
const presetLR = 3e-3

// stepFlags are the flags of every command that builds a training step.
type stepFlags struct {
	options train.Options
	compile string
	columns []string
	json    bool

	followed bool // by followAdapter
}

// pathList is a flag that may be given several times.
type pathList struct{ paths *[]string }

func (pathList) Type() string     { return "string" }
func (l pathList) String() string { return strings.Join(*l.paths, train.PathSeparator) }

func (l pathList) Set(paths string) error {
	*l.paths = append(*l.paths, strings.Split(paths, train.PathSeparator)...)
	return nil
}

func addStepFlags(cmd *cobra.Command) *stepFlags { return newStepFlags(cmd.Flags()) }

// borrowStepFlags gives a command some of those flags. The others keep their defaults.
func borrowStepFlags(cmd *cobra.Command, names ...string) *stepFlags {
	all := pflag.NewFlagSet("", pflag.PanicOnError)
	s := newStepFlags(all)
	cmd.Flags().SortFlags = false
	for _, name := range names {
		cmd.Flags().AddFlag(all.Lookup(name))
	}
	return s
}

func newStepFlags(f *pflag.FlagSet) *stepFlags {
	s := new(stepFlags)
	o := &s.options
	o.LoRASave = train.SaveMerged
	f.SortFlags = false

	f.StringVar(&o.Model, "model", train.DefaultPreset,
		"a Hugging Face folder `DIR`, or a preset: "+strings.Join(train.Presets(), ", "))
	addAdapterFlag(f, &o.Adapter)
	f.Var(pathList{&o.Data}, "data", "a `FILE` of plain text, JSON, CSV or Parquet, or a folder of them; repeat it for more (default: a built-in text)")
	f.StringSliceVar(&s.columns, "columns", nil, "a `LIST` that says which column holds what, as in prompt=question,completion=answer")
	addTemplateFlag(f, &o.ChatTemplate)
	f.StringVar(&o.Save, "save", "", "write the trained model, and the state to resume from, to the Hugging Face folder `DIR`")
	f.StringVar(&o.SaveDType, "save-dtype", "", "save all weights as f32, bf16 or f16 (default: trained ones f32, frozen ones as stored)")

	f.IntVar(&o.Steps, "steps", 200, "optimizer steps")
	f.IntVar(&o.Batch, "batch", 4, "rows per micro-batch")
	f.IntVar(&o.Seq, "seq", 128, "the longest row, in tokens")
	f.IntVar(&o.Accum, "accum", 1, "micro-batches per step")
	f.BoolVar(&o.Shuffle, "shuffle", false, "take the rows in a new order in each epoch")
	f.BoolVar(&o.Pack, "pack", false, "fill each row with several documents, which cannot see each other")

	f.Float64Var(&o.LR, "lr", 3e-4, fmt.Sprintf("AdamW's peak learning rate; a preset's default is %v", presetLR))
	f.StringVar(&o.Schedule, "schedule", train.DefaultSchedule, "how the rate goes on after the warm-up: cosine, linear or constant")
	f.Float64Var(&o.Warmup, "warmup", 0, "`N` steps of linear warm-up, or below 1 that share of all the steps")
	f.Float64Var(&o.WeightDecay, "weight-decay", 0.1, "AdamW's weight decay")
	f.Float64Var(&o.Clip, "clip", 1, "the largest gradient norm; 0 for no clipping")
	f.StringVar(&o.RouterBalance, "router-balance", "", "the `WEIGHT` of the routers' load-balancing loss (default: as config.json says)")

	f.IntVar(&o.LoRA.Rank, "lora", 0, "train only LoRA adapters of this `RANK`")
	f.Float64Var(&o.LoRA.Alpha, "lora-alpha", 8, "adapters are scaled by alpha/RANK")
	f.StringSliceVar(&o.LoRATargets, "lora-targets", nil, "`LIST` of layers to adapt, or all-linear (default q_proj,v_proj)")
	f.Float64Var(&o.LoRA.Dropout, "lora-dropout", 0, "dropout on the adapters' input")
	f.StringVar(&o.Quantize, "quantize", "", "hold the blocks' frozen matrices in 4 bits, in the `FORMAT` nf4: with --lora, QLoRA")

	f.StringVar(&s.compile, "compile", "all", "all, none, or a `LIST` from model (or blocks), loss, scale_grads, optimizer")
	f.BoolVar(&o.CheckpointActivations, "checkpoint-activations", false, "recompute each block in the backward pass")
	f.StringVar(&o.DType, "dtype", "f32", "f32; bf16 for bf16 products with f32 weights; or bf16-true for bf16 weights and state too")
	f.StringVar(&o.Float8, "float8", "", "multiply in float8 inside the blocks, with tensorwise or rowwise `SCALING`")
	addDeviceFlag(f, &o.Device)
	f.BoolVar(&o.TF32, "tf32", false, "let a GPU round the operands of f32 products to TF32")
	f.BoolVar(&o.FSDP, "fsdp", false, "shard the weights, gradients and optimizer state over the ranks that mpirun or srun started")
	f.IntVar(&o.Replicas, "replicas", 1, "with --fsdp, shard within each of `N` runs of ranks, as a rule one for each machine")
	f.IntVar(&o.ExpertParallel, "expert-parallel", 1, "with --fsdp, divide each layer's experts among `N` ranks, and send tokens to them")
	f.StringVar(&o.Gather, "gather", train.GatherAuto, "with --fsdp, gather the weights for each micro-batch, once a step, or auto for once if they fit")
	f.DurationVar(&o.Timeout, "timeout", ranks.DefaultTimeout, "with --fsdp, fail after waiting this long for the other ranks, or never with 0")
	f.BoolVar(&o.Offload, "offload", false, "keep those in host memory, and on a GPU only the blocks in use")
	f.Float64Var(&o.MaxMemory, "max-memory", 0, "fit a step in `GIB` gibibytes by recomputing, or else refuse it (default: refuse more than is available)")
	f.IntVar(&o.Threads, "threads", 0, "threads to compute with (default: one per core)")
	f.Uint64Var(&o.Seed, "seed", 0, "the seed of random weights, dropout and shuffling")
	f.BoolVar(&s.json, "json", false, "print JSON")
	return s
}

func addDeviceFlag(f *pflag.FlagSet, device *string) {
	f.StringVar(device, "device", cmp.Or(os.Getenv("GOCOMPILE_DEVICE"), "cpu"), "cpu; cuda or cuda:N for an NVIDIA GPU; or sim, which runs its kernels in a simulator")
}

func addTemplateFlag(f *pflag.FlagSet, file *string) {
	f.StringVar(file, "chat-template", "", "lay chats out in the Jinja template in `FILE` (default: the model's own)")
}

func addAdapterFlag(f *pflag.FlagSet, dir *string) {
	f.StringVar(dir, "adapter", "", "apply the PEFT adapter in `DIR`; --model may also name that folder")
}

// addTrialFlags is addStepFlags for a command that takes a few steps and saves nothing.
func addTrialFlags(cmd *cobra.Command, steps string) *stepFlags {
	s, f := addStepFlags(cmd), cmd.Flags()
	f.Lookup("steps").DefValue, f.Lookup("save").Hidden, f.Lookup("save-dtype").Hidden = steps, true, true
	cobra.CheckErr(f.Lookup("steps").Value.Set(steps))
	return s
}

// refuseEmpty keeps an unset shell variable from quietly meaning a default, such as no save.
func refuseEmpty(f *pflag.FlagSet, names ...string) error {
	for _, name := range names {
		if flag := f.Lookup(name); f.Changed(name) && slices.Contains(strings.Split(flag.Value.String(), train.PathSeparator), "") {
			return fmt.Errorf("--%s is empty", name)
		}
	}
	return nil
}

// followAdapter spells an adapter's folder in --model as its base and --adapter, which is what a checkpoint records.
// If --lora has the adapter's rank, its alpha and its targets become the defaults, so that it is trained further.
func (s *stepFlags) followAdapter(f *pflag.FlagSet) {
	o := &s.options
	if s.followed || o.Model == "" {
		return
	}
	s.followed = true
	if model, adapter, err := train.Locate(o.Model, o.Adapter); err == nil { // the run reports any error
		o.Model, o.Adapter = model, adapter
	}
	if o.Adapter == "" || o.LoRA.Rank == 0 {
		return
	}
	if stored, targets := o.StoredLoRA(); stored.Rank == o.LoRA.Rank {
		if !f.Changed("lora-alpha") {
			o.LoRA.Alpha = stored.Alpha
		}
		if !f.Changed("lora-targets") {
			o.LoRATargets = targets
		}
	}
}

// resolve returns the options that cmd's parsed flags stand for, or a usage error.
func (s *stepFlags) resolve(cmd *cobra.Command) (o train.Options, err error) {
	s.followAdapter(cmd.Flags())
	o, f := s.options, cmd.Flags()
	if o.Compile, err = train.ParseParts(s.compile); err != nil {
		return o, err
	}
	if err := refuseEmpty(f, "model", "adapter", "data", "chat-template", "save", "save-dtype", "float8", "quantize"); err != nil {
		return o, err
	}
	if o.Columns, err = dataset.ParseColumns(s.columns); err != nil {
		return o, err
	}
	for _, name := range []string{"lora-alpha", "lora-targets", "lora-dropout", "lora-save", "quantize"} {
		if f.Changed(name) && o.LoRA.Rank == 0 {
			return o, fmt.Errorf("--%s needs --lora RANK", name)
		}
	}
	for _, name := range []string{"save-dtype", "save-every", "lora-save", "keep-best"} {
		if f.Changed(name) && o.Save == "" {
			return o, fmt.Errorf("--%s needs --save DIR", name)
		}
	}
	for i, target := range o.LoRATargets {
		o.LoRATargets[i] = strings.TrimSpace(target)
	}
	if !f.Changed("lr") && train.IsPreset(o.Model) && o.Resume == nil {
		o.LR, s.options.LR = presetLR, presetLR
	}
	o.Flags = recordFlags(f)
	recordAccum(o)
	return o, cmp.Or(checkRanks(o, f), o.Validate())
}
