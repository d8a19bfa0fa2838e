package main

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"

	"github.com/gocompile/gocompile/internal/report"
)

// denseConfig is the model of the dense benchmark.
const denseConfig = `{"model_type": "llama", "vocab_size": 8192, "hidden_size": 512, "intermediate_size": 1408, "num_hidden_layers": 4,
"num_attention_heads": 8, "num_key_value_heads": 4, "max_position_embeddings": 16384, "tie_word_embeddings": false}`

func TestPlanForRanks(t *testing.T) {
	dir := t.TempDir()
	writeFile(t, dir, "config.json", denseConfig)
	plan := func(flags string) (d report.Document) {
		check(t, json.Unmarshal([]byte(succeed(t, append([]string{"explain", "--json", "--model", dir}, strings.Fields(flags)...)...).stdout), &d))
		return d
	}
	alone, four := plan(""), plan("--fsdp --ranks 4")
	// What is not scratch is the tensors that the step is given: the weights and the optimizer's state.
	if 10*four.StateBytes > 3*alone.StateBytes || 10*(four.PeakBytes-four.ScratchBytes) > 3*(alone.PeakBytes-alone.ScratchBytes) {
		t.Errorf("a rank of four plans %+v, and one process %+v", four, alone)
	}
	const embeddingAndHead = 2*8192*512 + 512
	others := 3 * four.Parameters // the bytes of f32 that are the other ranks'
	want := []report.Traffic{
		{Kind: "all_gather", Count: 6 + 4, Bytes: 2*others - 3*embeddingAndHead}, {Kind: "all_max", Count: 1, Bytes: 12},
		{Kind: "all_reduce", Count: 2, Bytes: 12}, {Kind: "reduce_scatter", Count: 6, Bytes: others},
	}
	if four.Parameters != alone.Parameters || four.Ranks != 4 || four.Graphs != 1 || !slices.Equal(four.Traffic, want) {
		t.Errorf("%d parameters on %d ranks send %+v, want %+v", four.Parameters, four.Ranks, four.Traffic, want)
	}

	// The weights stay whole for the step, and no longer.
	if once := plan("--fsdp --ranks 4 --accum 3"); once.Traffic[0].Bytes != others || once.Traffic[3] != want[3] || once.Graphs != 1 ||
		once.PeakBytes-once.ScratchBytes > four.PeakBytes-four.ScratchBytes+1<<20 {
		t.Errorf("three micro-batches send %+v, and keep %d bytes", once.Traffic, once.PeakBytes-once.ScratchBytes)
	}

	offloaded := plan("--fsdp --ranks 4 --device cuda --offload --accum 3")
	if onDevice := offloaded.PeakBytes - offloaded.ScratchBytes; onDevice > 1<<20 || offloaded.HostBytes < four.StateBytes || offloaded.HostBytes > four.StateBytes*5/4 {
		t.Errorf("of %d bytes of state, %d are offloaded and %d are not", four.StateBytes, offloaded.HostBytes, onDevice)
	}
}

func TestBadUsageOfRanks(t *testing.T) {
	refused := func(line, want string) {
		if r := command(strings.Fields(line)...); r.status != exitUsage || !strings.Contains(r.stderr, want) {
			t.Errorf("%s: got %+v, want status 2 and %s", line, r, want)
		}
	}
	refused("explain --ranks 2", "--ranks needs --fsdp")
	refused("explain --fsdp --ranks 0", "--ranks is 0")
	t.Setenv("OMPI_COMM_WORLD_SIZE", "2")
	refused("train --offload", "only train --fsdp runs on several")
	refused("compare --fsdp", "only train --fsdp runs on several")
}
