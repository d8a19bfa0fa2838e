package main

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"

	"github.com/gocompile/gocompile/cmd/gocompile/internal/train"
	"github.com/gocompile/gocompile/internal/report"
	"github.com/gocompile/gocompile/nn/decoder"
)

func TestQLoRAEqualsLoRAOnRoundedWeights(t *testing.T) {
	model, err := decoder.LoadQuantized(llama4Tiny)
	check(t, err)
	rounded := t.TempDir()
	check(t, model.Save(rounded))
	same := func(a, b train.Step) bool { return a.Loss == b.Loss && a.GradNorm == b.GradNorm }
	for _, line := range []string{"--lora-targets all-linear", "--dtype bf16 --checkpoint-activations", "--compile none"} {
		flags := shortRun(llama4Tiny, strings.Fields("--lora 2 "+line)...)
		want, _ := trainJSON(t, append(flags, "--model", rounded)...)
		got, summary := trainJSON(t, append(flags, "--quantize", "nf4")...)
		if !slices.EqualFunc(got, want, same) || summary.Breaks+summary.Fallbacks > 0 {
			t.Errorf("%s: the steps are\n%+v, want\n%+v\n%+v", line, got, want, summary)
		}
	}
}

func TestQLoRAOfLlama8BFitsItsMemory(t *testing.T) {
	dir := t.TempDir()
	writeFile(t, dir, "config.json", `{"model_type":"llama","vocab_size":128256,"hidden_size":4096,"intermediate_size":14336,
		"num_hidden_layers":32,"num_attention_heads":32,"num_key_value_heads":8,"dtype":"bfloat16"}`)
	var d report.Document
	flags := "--json --lora 8 --quantize nf4 --batch 1 --seq 2048 --dtype bf16 --checkpoint-activations"
	check(t, json.Unmarshal([]byte(succeed(t, append([]string{"explain", "--model", dir}, strings.Fields(flags)...)...).stdout), &d))
	if gib := float64(d.PeakBytes) / (1 << 30); gib > 7.5 || gib < 5.4 {
		t.Errorf("the plan takes %.2f GiB", gib)
	}
}

func TestQuantizeIsRefused(t *testing.T) {
	stored := copyModel(t, llamaTiny, `"model_type"`, `"quantization_config": {"quant_method": "fp8"}, "model_type"`)
	for want, flags := range map[string][]string{
		"--quantize needs --lora":   {"--quantize", "nf4"},
		"must be nf4":               {"--quantize", "int4", "--lora", "2"},
		"--fsdp or --offload":       {"--quantize", "nf4", "--lora", "2", "--offload"},
		"adapters with --lora":      {"--model", stored},
		"quantized weights already": {"--model", stored, "--quantize", "nf4", "--lora", "2"},
	} {
		if r := command(append([]string{"train"}, flags...)...); r.status == 0 || !strings.Contains(r.stderr, want) {
			t.Errorf("%v: got %+v, want %s", flags, r, want)
		}
	}
}
