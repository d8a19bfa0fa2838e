// Package llama is package decoder with every family of package families: Llama, Llama 4 and the rest.
// Its types are decoder's own, and are documented there.
package llama

import (
	"github.com/gocompile/gocompile/nn/decoder"
	_ "github.com/gocompile/gocompile/nn/families" // registers them
)

type (
	// A Model is a causal language model.
	Model = decoder.Model
	// A Config is a model's architecture: a config.json that has been checked.
	Config = decoder.Config
	// A Block is one transformer layer.
	Block = decoder.Block
	// Positions tells a [Block] where each token stands.
	Positions = decoder.Positions
	// A Cache lets a model go on from the end of a sequence.
	Cache = decoder.Cache
)

// ReadConfig is [decoder.ReadConfig].
func ReadConfig(dir string) (*Config, error) { return decoder.ReadConfig(dir) }

// ParseConfig is [decoder.ParseConfig].
func ParseConfig(data []byte) (*Config, error) { return decoder.ParseConfig(data) }

// New is [decoder.New].
func New(c *Config) *Model { return decoder.New(c) }

// NewShapeOnly is [decoder.NewShapeOnly].
func NewShapeOnly(c *Config) *Model { return decoder.NewShapeOnly(c) }

// NewSharded is [decoder.NewSharded].
func NewSharded(c *Config) *Model { return decoder.NewSharded(c) }

// Load is [decoder.Load].
func Load(dir string) (*Model, error) { return decoder.Load(dir) }

// LoadSharded is [decoder.LoadSharded].
func LoadSharded(dir string) (*Model, error) { return decoder.LoadSharded(dir) }
