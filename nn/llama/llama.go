// Package llama is package decoder with every family of package families: Llama, Llama 4 and the rest.
// Its types hold decoder's, whose methods they have, and are documented there.
package llama

import (
	"github.com/gocompile/gocompile"
	"github.com/gocompile/gocompile/nn/decoder"
	_ "github.com/gocompile/gocompile/nn/families" // registers them
	"github.com/gocompile/gocompile/tensor"
)

// These are no aliases, since programs and apidiff know them as this package's own.
type (
	// A Model is a causal language model.
	Model struct{ *decoder.Model }
	// A Config is a model's architecture: a config.json that has been checked.
	Config struct{ *decoder.Config }
	// A Cache lets a model go on from the end of a sequence.
	Cache struct{ *decoder.Cache }
	// A Block is one transformer layer.
	Block func(x *tensor.Tensor, at Positions) *tensor.Tensor
	// Positions tells a [Block] where each token stands.
	Positions decoder.Positions
)

// ReadConfig is [decoder.ReadConfig].
func ReadConfig(dir string) (*Config, error) { return ownConfig(decoder.ReadConfig(dir)) }

// ParseConfig is [decoder.ParseConfig].
func ParseConfig(data []byte) (*Config, error) { return ownConfig(decoder.ParseConfig(data)) }

// New is [decoder.New].
func New(c *Config) *Model { return &Model{decoder.New(c.Config)} }

// NewShapeOnly is [decoder.NewShapeOnly].
func NewShapeOnly(c *Config) *Model { return &Model{decoder.NewShapeOnly(c.Config)} }

// NewSharded is [decoder.NewSharded].
func NewSharded(c *Config) *Model { return &Model{decoder.NewSharded(c.Config)} }

// Load is [decoder.Load].
func Load(dir string) (*Model, error) { return ownModel(decoder.Load(dir)) }

// LoadSharded is [decoder.LoadSharded].
func LoadSharded(dir string) (*Model, error) { return ownModel(decoder.LoadSharded(dir)) }

// NewCache is [decoder.Model.NewCache].
func (m *Model) NewCache(options ...gocompile.Option) *Cache {
	return &Cache{m.Model.NewCache(options...)}
}

// WrapBlocks is [decoder.Model.WrapBlocks].
func (m *Model) WrapBlocks(wrap func(Block) Block) {
	m.Model.WrapBlocks(func(inner decoder.Block) decoder.Block {
		outer := wrap(func(x *tensor.Tensor, at Positions) *tensor.Tensor { return inner(x, decoder.Positions(at)) })
		return func(x *tensor.Tensor, at decoder.Positions) *tensor.Tensor { return outer(x, Positions(at)) }
	})
}

func ownConfig(c *decoder.Config, err error) (*Config, error) {
	if err != nil {
		return nil, err
	}
	return &Config{c}, nil
}

func ownModel(m *decoder.Model, err error) (*Model, error) {
	if err != nil {
		return nil, err
	}
	return &Model{m}, nil
}
