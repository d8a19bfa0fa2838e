package main

import (
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/gocompile/gocompile/cmd/gocompile/internal/train"
)

// flagValues has the words that complete a flag, in every command that has it. A flag that takes a
// LIST completes the word after its last comma.
var flagValues = map[string][]string{
	"device":       {"cpu", "cuda", "sim"},
	"dtype":        {"f32", "bf16", "bf16-true"},
	"save-dtype":   {"f32", "bf16", "f16"},
	"float8":       {"tensorwise", "rowwise"},
	"schedule":     {"cosine", "linear", "constant"},
	"lora-save":    {"merged", "adapter"},
	"compile":      {"all", "none", "model", "blocks", "loss", "scale_grads", "optimizer"},
	"lora-targets": {"all-linear", "q_proj", "k_proj", "v_proj", "o_proj", "gate_proj", "up_proj", "down_proj", "experts"},
}

// addCompletion adds the completion command, and tells it what each flag takes. Call it once root has
// its output and its other commands.
func addCompletion(root *cobra.Command) {
	for _, cmd := range root.Commands() {
		if cmd.Use == cmd.Name() { // it takes no arguments
			cmd.ValidArgsFunction = cobra.NoFileCompletions
		}
		cmd.Flags().VisitAll(func(flag *pflag.Flag) {
			cobra.CheckErr(cmd.RegisterFlagCompletionFunc(flag.Name, func(_ *cobra.Command, _ []string, typed string) ([]string, cobra.ShellCompDirective) {
				return complete(flag, typed)
			}))
		})
	}
	root.InitDefaultCompletionCmd()
	completion, _, err := root.Find([]string{"completion"})
	cobra.CheckErr(err)
	completion.Example = `  source <(gocompile completion bash)
  gocompile completion zsh > "${fpath[1]}/_gocompile"
  gocompile completion fish > ~/.config/fish/completions/gocompile.fish`
}

// complete goes by the name that a flag's help gives its value.
func complete(flag *pflag.Flag, typed string) ([]string, cobra.ShellCompDirective) {
	switch kind, _ := pflag.UnquoteUsage(flag); {
	case flag.Name == "model":
		return completeModel(typed)
	case kind == "DIR":
		return nil, cobra.ShellCompDirectiveFilterDirs
	case kind == "FILE":
		return nil, cobra.ShellCompDirectiveDefault
	case kind == "LIST":
		return startingWith(typed, typed[:strings.LastIndexByte(typed, ',')+1], flagValues[flag.Name]), cobra.ShellCompDirectiveNoFileComp
	}
	return startingWith(typed, "", flagValues[flag.Name]), cobra.ShellCompDirectiveNoFileComp
}

// completeModel offers presets and folders. A shell takes either words or the order to list folders itself.
func completeModel(typed string) ([]string, cobra.ShellCompDirective) {
	words := startingWith(typed, "", train.Presets())
	if words == nil {
		return nil, cobra.ShellCompDirectiveFilterDirs
	}
	entries, _ := os.ReadDir(".") // the presets are still worth offering
	for _, entry := range entries {
		if info, err := os.Stat(entry.Name()); err == nil && info.IsDir() && entry.Name()[0] != '.' && !slices.Contains(words, entry.Name()) {
			words = append(words, entry.Name())
		}
	}
	return startingWith(typed, "", words), cobra.ShellCompDirectiveNoFileComp
}

// startingWith puts head before each word, and returns those that then start with typed.
func startingWith(typed, head string, words []string) (matches []string) {
	for _, word := range words {
		if strings.HasPrefix(head+word, typed) {
			matches = append(matches, head+word)
		}
	}
	return matches
}
