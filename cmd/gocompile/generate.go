package main

import (
	"encoding/json"
	"fmt"
	"io"
	"math"
	"runtime/debug"
	"strings"

	"github.com/spf13/cobra"

	"github.com/gocompile/gocompile"
	"github.com/gocompile/gocompile/cmd/gocompile/internal/chat"
	"github.com/gocompile/gocompile/cmd/gocompile/internal/generate"
	"github.com/gocompile/gocompile/cmd/gocompile/internal/train"
	"github.com/gocompile/gocompile/runtime"
	"github.com/gocompile/gocompile/tensor"
)

// The defaults of --tokens. A text may never end, but an answer is expected to.
const textTokens, answerTokens = 64, 1024

// generation is one run of the generate command.
type generation struct {
	cmd                                    *cobra.Command
	model, adapter, prompt, system, device string
	template, tools                        string
	variables                              []string
	tokens, threads                        int
	chat, json                             bool
	sampling                               generate.Sampling
}

func generateCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "generate",
		Short: "Sample text from a language model",
		Long: `Print a prompt and the text that a model goes on with, until an end token or --tokens.
With --chat, print the answer to --prompt, or without one to each line of stdin in turn, until /exit.`,
		Example: `  gocompile generate --model stories260K --temperature 0
  gocompile generate --model tuned --prompt "ROMEO:" --tokens 200 --top-p 0.9 --seed 7
  gocompile generate --model Llama-3.2-1B-Instruct --chat --system "Answer in one line."
  gocompile generate --model Llama-3.2-1B --adapter tuned --chat --prompt "Who are you?" --json`,
		Args: cobra.NoArgs,
	}
	g, f := &generation{cmd: cmd}, cmd.Flags()
	f.SortFlags = false
	f.StringVar(&g.model, "model", "", "a Hugging Face folder `DIR`, or a preset with random weights: "+strings.Join(train.Presets(), ", "))
	addAdapterFlag(f, &g.adapter)
	f.StringVar(&g.prompt, "prompt", "", "the `TEXT` to go on from, or with --chat to answer")
	f.IntVar(&g.tokens, "tokens", 0, fmt.Sprintf("stop after `N` new tokens (default %d, or %d for an answer)", textTokens, answerTokens))
	f.BoolVar(&g.chat, "chat", false, "hold a conversation, in the model's chat template")
	f.StringVar(&g.system, "system", "", "start the conversation with this system message `TEXT`")
	addTemplateFlag(f, &g.template)
	f.StringVar(&g.tools, "tools", "", "offer the tools that `FILE` lists in JSON; a line /tool TEXT then gives one's result")
	f.StringArrayVar(&g.variables, "chat-var", nil, "give the template a variable, as `NAME=VALUE`, such as enable_thinking=false")
	f.Float64Var(&g.sampling.Temperature, "temperature", 0.8, "divides the logits; 0 always takes the likeliest token")
	f.IntVar(&g.sampling.TopK, "top-k", 0, "draw from the `K` likeliest tokens (default: all)")
	f.Float64Var(&g.sampling.TopP, "top-p", 1, "draw from the fewest tokens whose probabilities add up to `P`")
	f.Uint64Var(&g.sampling.Seed, "seed", 0, "the seed of the draws, and of random weights")
	addDeviceFlag(f, &g.device)
	f.IntVar(&g.threads, "threads", 0, "threads to compute with (default: one per core)")
	f.BoolVar(&g.json, "json", false, "print one line of JSON for the text, or for each answer")
	cmd.RunE = func(*cobra.Command, []string) error {
		if !f.Changed("tokens") {
			if g.tokens = textTokens; g.chat {
				g.tokens = answerTokens
			}
		}
		if err := g.validate(); err != nil {
			return err
		}
		return failed(g.run())
	}
	return cmd
}

func (g *generation) validate() error {
	for _, name := range []string{"system", "chat-template", "tools", "chat-var"} {
		if g.cmd.Flags().Changed(name) && !g.chat {
			return fmt.Errorf("--%s needs --chat", name)
		}
	}
	for _, pair := range g.variables {
		if strings.IndexByte(pair, '=') < 1 {
			return fmt.Errorf("--chat-var is %q, but must be NAME=VALUE", pair)
		}
	}
	switch s := g.sampling; {
	case g.model == "":
		return errNoModel
	case g.tokens < 1:
		return fmt.Errorf("--tokens is %d, but must be at least 1", g.tokens)
	case !(s.Temperature >= 0) || math.IsInf(s.Temperature, 0):
		return fmt.Errorf("--temperature is %v, but must be finite and at least 0", s.Temperature)
	case s.TopK < 0:
		return fmt.Errorf("--top-k is %d, but must be at least 0", s.TopK)
	case !(s.TopP > 0 && s.TopP <= 1):
		return fmt.Errorf("--top-p is %v, but must be above 0 and at most 1", s.TopP)
	case g.threads < 0:
		return fmt.Errorf("--threads is %d, but must be at least 0", g.threads)
	case runtime.CheckDeviceName(g.device) != nil:
		return fmt.Errorf("--device is %q, but must be cpu, cuda, cuda:N or sim", g.device)
	}
	return refuseEmpty(g.cmd.Flags(), "adapter", "chat-template", "tools")
}

func (g *generation) run() error {
	if g.threads > 0 {
		gocompile.SetThreads(g.threads)
	}
	if err := gocompile.SetDevice(g.device); err != nil {
		return err
	}
	source, err := train.Open(train.Options{Model: g.model, Adapter: g.adapter, ChatTemplate: g.template})
	if err != nil {
		return err
	}
	defer source.Close()
	words, err := source.Tokenizer()
	if err != nil {
		return err
	}
	var template *chat.Chat
	var opening chat.Conversation
	if g.chat {
		if template, err = source.Chat(); err != nil {
			return fmt.Errorf("%s cannot --chat: %w", g.model, err)
		}
		if opening, err = g.opening(template); err != nil {
			return err
		}
	}
	if source.Untrained {
		g.cmd.PrintErrf("gocompile: warning: %s has no weights: sampling from random ones\n", g.model)
	}
	tensor.Seed(g.sampling.Seed)
	model, err := source.Load()
	if err != nil {
		return err
	}
	debug.FreeOSMemory() // what parsing the tokenizer left
	sequence := generate.NewSequence(model, words, g.sampling)
	if g.chat {
		return g.converse(sequence, template, opening)
	}
	return g.finish(sequence.Complete(g.stream(), g.prompt, g.tokens))
}

// stream is where text goes as it is drawn.
func (g *generation) stream() io.Writer {
	if g.json {
		return io.Discard
	}
	return g.cmd.OutOrStdout()
}

// finish ends a text or an answer.
func (g *generation) finish(r generate.Result, err error) error {
	switch {
	case err != nil:
	case g.json:
		err = json.NewEncoder(g.cmd.OutOrStdout()).Encode(r)
	default:
		_, err = fmt.Fprintln(g.cmd.OutOrStdout())
	}
	return err
}
