package train

import "testing"

func TestResumeCommand(t *testing.T) {
	for want, o := range map[string]Options{
		"runs/été-1":                           {Save: "runs/été-1", Device: "cpu"},
		`'Jo'\''s run'`:                        {Save: "Jo's run", Device: "cpu"},
		"tuned --device cuda --fsdp --offload": {Save: "tuned", Device: "cuda", FSDP: true, Offload: true},
	} {
		if got := o.resumeCommand(); got != "gocompile train --resume "+want {
			t.Errorf("got %s, want it to end in %s", got, want)
		}
	}
}
