package report

import (
	"os"
	"sync"

	"github.com/gocompile/gocompile/guards"
	"github.com/gocompile/gocompile/runtime"
	"github.com/gocompile/gocompile/trace"
)

// watcher hears every compiled function of the process, for the report's file and for the log.
type watcher struct {
	journal Journal
	file    *reportFile // or nil
	log     *logger
}

// processWatcher returns nil if the environment asks for nothing.
var processWatcher = sync.OnceValue(func() *watcher {
	w := &watcher{log: newLogger(os.Getenv("GOCOMPILE_LOG"), os.Stderr)}
	if w.file = newReportFile(os.Getenv("GOCOMPILE_REPORT"), &w.journal); w.file == nil && w.log.topics == 0 {
		return nil
	}
	w.file.refresh() // an earlier run's report must not pass for this one's
	return w
})

func (w *watcher) needsStages() bool { return w.file != nil || w.log.wants(graphsTopic|kernelsTopic) }

func (w *watcher) planned(p *plan) {
	w.log.planned(w.journal.planned(p), p)
	w.file.noteNews()
}

func (w *watcher) ran(s signature, p *runtime.Plan) {
	w.journal.ran(s, p)
	// A backward pass that eager code starts belongs to no call, and so no call's end follows it.
	if !trace.IsRecording() {
		w.file.refresh()
	}
}

func (w *watcher) broke(b trace.Break) {
	record := w.journal.broke(b)
	w.log.broke(record)
	if record.Count == 1 {
		w.file.noteNews()
	}
}

func (w *watcher) guardFailed(f guards.Failure) {
	w.journal.guardFailed(f)
	w.log.guardFailed(f)
	w.file.noteNews()
}

func (w *watcher) called(recompiled, fellBack bool) {
	w.journal.called(recompiled, fellBack)
	if recompiled {
		w.log.recompiled()
	}
	if fellBack && w.journal.Totals().Fallbacks == 1 {
		w.file.noteNews()
	}
	w.file.refresh()
}
