package endtoend

import (
	"encoding/json"
	"math/rand/v2"
	"os"
	"path/filepath"
	"testing"
)

// raggedData writes rows whose lengths vary at random from 17 to 512.
func raggedData(t *testing.T) string {
	random, path := rand.New(rand.NewPCG(1, 2)), filepath.Join(t.TempDir(), "rows.jsonl")
	file, err := os.Create(path)
	check(t, err)
	for range 400 {
		ids := make([]int, 17+random.IntN(512-17+1))
		for i := range ids {
			ids[i] = random.IntN(256)
		}
		check(t, json.NewEncoder(file).Encode(map[string][]int{"input_ids": ids}))
	}
	check(t, file.Close())
	return path
}

func TestVaryingLengthsSeldomRecompile(t *testing.T) {
	data := raggedData(t)
	for _, model := range []string{"tiny-llama", "tiny-llama4"} {
		flags := []string{"--model", model, "--data", data, "--batch", "1", "--seq", "512", "--steps"}
		early, run := trainTiny(t, nil, append(flags, "40")...).summary, trainTiny(t, nil, append(flags, "200")...).summary
		if run.Recompiles > 3 || run.Fallbacks != 0 || run.Graphs != 1 {
			t.Errorf("%s: %+v", model, run)
		}
		if run.PeakBytes > early.PeakBytes*5/4 {
			t.Errorf("%s: memory grew from %d to %d bytes", model, early.PeakBytes, run.PeakBytes)
		}
	}
}

func TestMoreMicroBatchesNeedNoMoreKernels(t *testing.T) {
	flags := []string{"--data", raggedData(t), "--batch", "1", "--seq", "512", "--steps", "12", "--accum"}
	// A few micro-batches are one graph, and more take a second.
	for _, counts := range [][2]string{{"3", "4"}, {"6", "12"}} {
		few, many := trainTiny(t, cacheAt("off"), append(flags, counts[0])...), trainTiny(t, cacheAt("off"), append(flags, counts[1])...)
		if many.summary.Generated > few.summary.Generated || few.summary.Generated == 0 {
			t.Errorf("%v micro-batches took %d and %d kernels", counts, few.summary.Generated, many.summary.Generated)
		}
	}
}
