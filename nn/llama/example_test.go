package llama_test

import (
	"fmt"
	"log"

	"github.com/gocompile/gocompile"
	"github.com/gocompile/gocompile/nn"
	"github.com/gocompile/gocompile/nn/llama"
	"github.com/gocompile/gocompile/nn/optim"
	"github.com/gocompile/gocompile/tensor"
)

// A tiny model learns one sequence, and then recites it. [llama.Load] reads a real one from a folder,
// and [llama.Model.Save] writes one.
func Example() {
	config, err := llama.ParseConfig([]byte(`{"model_type": "llama", "vocab_size": 16, "hidden_size": 32,
		"intermediate_size": 64, "num_hidden_layers": 1, "num_attention_heads": 2}`))
	if err != nil {
		log.Fatal(err)
	}
	tensor.Seed(0)
	model := llama.New(config)
	opt := optim.NewAdamW(model.Parameters(), 0.01)

	step := gocompile.Compile(func(ids *tensor.Tensor) {
		n := ids.Dim(1) - 1
		nn.CrossEntropy(model.Forward(ids.Narrow(1, 0, n)), ids.Narrow(1, 1, n), nn.Mean).Backward()
		opt.Step()
		opt.ZeroGrad()
	})
	for range 100 {
		step(tensor.FromSlice([]int{3, 1, 4, 15, 9, 2, 6}, 1, 7))
	}

	cache, recited := model.NewCache(), []int{3}
	for len(recited) < 7 {
		logits, err := cache.Extend(recited[len(recited)-1])
		if err != nil {
			log.Fatal(err)
		}
		recited = append(recited, int(logits.ArgMax(0).Item()))
	}
	fmt.Println(recited)
	// Output: [3 1 4 15 9 2 6]
}
