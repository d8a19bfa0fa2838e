package train

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/gocompile/gocompile/cmd/gocompile/internal/chat"
	"github.com/gocompile/gocompile/internal/safetensors"
)

// A checkpoint is a model's folder with these files added.
const (
	stateName     = "training_state/state.json"
	optimizerName = "training_state/optimizer.safetensors"
	// exactName has the weights that the model's own files hold rounded, merged or not at all.
	exactName = "training_state/weights.safetensors"
)

// stateVersion covers those files, and the order in which given flags deal out given data. Raise it with
// any change that an older release would misread, and keep reading every earlier one:
// testdata/checkpoints has some of each.
const stateVersion = 2

// PathSeparator stands between the paths of a flag that is given several times. No path can hold it.
const PathSeparator = "\x00"

// A State is where a run stood when it was saved.
type State struct {
	Version int `json:"version"`
	// Flags are the command's, by name, as they would be typed.
	Flags map[string]string `json:"flags"`

	Step  int `json:"step"` // the last one taken
	Steps int `json:"steps"`

	Data struct {
		SHA256 string `json:"sha256"`
		Bytes  bool   `json:"bytes"` // text is read as bytes, with no tokenizer
		// Template is the one that chats are laid out in, if there are any.
		Template *chat.Template `json:"template,omitempty"`
		// Legacy says that the run began in version 1, and so goes on reading its data as that did.
		Legacy bool `json:"legacy,omitempty"`
		// MicroBatches were taken by all ranks together, so any number of ranks can go on from there.
		MicroBatches int `json:"micro_batches"`
	} `json:"data"`
	Random struct {
		Seed  uint64 `json:"seed"`
		Draws uint64 `json:"draws"`
	} `json:"random"`

	// Adapter says that the folder has only adapters, and the other weights are those of --model.
	Adapter bool `json:"adapter"`
	// CRC32C has checksums of all the model's weights as they were in memory, and of the optimizer's file.
	CRC32C struct {
		Weights   uint32 `json:"weights"`
		Optimizer uint32 `json:"optimizer"`
	} `json:"crc32c"`

	History history `json:"history"`
	Best    Best    `json:"best,omitzero"`

	dir string
}

// Best is the checkpoint that --keep-best has kept.
type Best struct {
	Step       int     `json:"step"`
	Loss       float64 `json:"val_loss"`
	Validation string  `json:"validation_sha256"` // of the data that the loss is on
}

// A history has the losses so far, for the plot.
type history struct {
	Loss       curve `json:"loss"`
	Validation curve `json:"validation"`
}

type curve struct {
	Steps  []int     `json:"steps"`
	Values []float32 `json:"values"`
}

func (c *curve) add(step int, value float64) {
	c.Steps, c.Values = append(c.Steps, step), append(c.Values, float32(value))
}

// ErrNoState marks a folder that holds no checkpoint.
var ErrNoState = errors.New("there is no checkpoint to resume")

// ReadState reads the state of the checkpoint in dir.
func ReadState(dir string) (*State, error) {
	if err := safetensors.Settle(dir); err != nil {
		return nil, err
	}
	path := filepath.Join(dir, stateName)
	data, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("%s: %w: %s is missing", dir, ErrNoState, stateName)
	}
	if err != nil {
		return nil, err
	}
	s, err := parseState(data)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	s.dir = dir
	return s, nil
}

func parseState(data []byte) (*State, error) {
	s := new(State)
	// A later version's fields may have other types, which still leaves its number decoded.
	err := json.Unmarshal(data, s)
	whole := func(c curve) bool { return len(c.Steps) == len(c.Values) }
	switch {
	case s.Version > stateVersion:
		return nil, fmt.Errorf("the state has format version %d, and this release reads up to %d: upgrade gocompile", s.Version, stateVersion)
	case err != nil:
		return nil, fmt.Errorf("the file is damaged: %w", err)
	case s.Version < 1, s.Flags == nil, s.Step < 0, s.Step > s.Steps, s.Data.MicroBatches < s.Step, !whole(s.History.Loss), !whole(s.History.Validation):
		return nil, errors.New("the file is damaged: its fields are missing, or contradict each other")
	}
	s.Data.Legacy = s.Data.Legacy || s.Version == 1
	return s, nil
}

func (s *State) path(name string) string { return filepath.Join(s.dir, name) }
