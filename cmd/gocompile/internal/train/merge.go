package train

import (
	"fmt"

	"github.com/gocompile/gocompile"
	"github.com/gocompile/gocompile/cmd/gocompile/internal/chat"
	"github.com/gocompile/gocompile/internal/safetensors"
)

// Merge saves a model with its adapter folded in, as a run would, but with no state to resume from.
func Merge(o Options, warn func(string)) (err error) {
	defer catchTensorError(&err)
	if err := o.configure(gocompile.SetDevice); err != nil {
		return err
	}
	source, err := Open(o)
	if err != nil {
		return err
	}
	defer source.Close()
	switch {
	case source.adapter == nil:
		return fmt.Errorf("%s holds a whole model: name the adapter to merge into it with --adapter DIR", source.model)
	case SameFile(o.Save, source.model), SameFile(o.Save, source.adapterDir):
		return fmt.Errorf("%s holds what is merged, so the result needs another --save", o.Save)
	}
	hold, err := safetensors.NewHold(o.Save)
	if err != nil {
		return err
	}
	defer hold.Release()
	if chat.IsIn(source.adapterDir) { // so that the model stops at the end of its turn
		if _, err := source.Chat(); err != nil {
			warn(fmt.Sprintf("the end of a turn is not added to generation_config.json: %v", err))
		}
	}
	model, err := source.Load()
	if err != nil {
		return err
	}
	for _, weight := range model.Parameters() { // so that those with no adapter keep their stored dtypes
		weight.Freeze()
	}
	stage, err := hold.NewStage()
	if err != nil {
		return err
	}
	defer stage.Close()
	stage.KeepAll = true
	if err := o.saveModel(model, stage.Path); err != nil {
		return err
	}
	if err := source.save(stage); err != nil {
		return err
	}
	backup, err := stage.Commit()
	if backup != "" {
		warn("the files that this save replaced are kept in " + backup)
	}
	return err
}
