package report_test

import (
	"context"
	"encoding/json"
	"io"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/chromedp/cdproto/network"
	"github.com/chromedp/cdproto/runtime"
	"github.com/chromedp/chromedp"
)

// browser is a headless Chromium with one page open.
type browser struct {
	t   *testing.T
	ctx context.Context
}

// open shows a page from a file. The test fails if the page asks for anything else, or its script throws.
func open(t *testing.T, write func(io.Writer) error) browser {
	program, err := exec.LookPath("chromium")
	if err != nil && os.Getenv("CI") != "true" {
		t.Skip("there is no chromium on PATH")
	}
	check(t, err)
	var page strings.Builder
	check(t, write(&page))
	address := url.URL{Scheme: "file", Path: filepath.Join(t.TempDir(), "report.html")}
	check(t, os.WriteFile(address.Path, []byte(page.String()), 0o666))

	ctx, cancel := context.WithTimeout(context.Background(), 2*time.Minute)
	t.Cleanup(cancel)
	ctx, cancel = chromedp.NewExecAllocator(ctx, append(chromedp.DefaultExecAllocatorOptions[:],
		chromedp.ExecPath(program), chromedp.DisableGPU, chromedp.WindowSize(1600, 1000),
		chromedp.Flag("disable-quic", true), chromedp.Flag("disable-component-update", true),
		chromedp.Flag("no-sandbox", os.Geteuid() == 0))...)
	t.Cleanup(cancel)
	ctx, cancel = chromedp.NewContext(ctx)
	t.Cleanup(cancel)

	b := browser{t, ctx}
	b.do(chromedp.Navigate("about:blank"))
	var mu sync.Mutex
	var requests, thrown []string
	check(t, chromedp.Listen(ctx, func(event any) {
		mu.Lock()
		defer mu.Unlock()
		switch event := event.(type) {
		case *network.EventRequestWillBeSent:
			if !strings.HasPrefix(event.Request.URL, "data:") {
				requests = append(requests, event.Request.URL)
			}
		case *runtime.EventExceptionThrown:
			thrown = append(thrown, event.ExceptionDetails.Text)
		}
	}))
	t.Cleanup(func() {
		mu.Lock()
		defer mu.Unlock()
		if len(requests) != 1 || requests[0] != address.String() || thrown != nil {
			t.Errorf("the browser asked for %q, and the script threw %q", requests, thrown)
		}
	})
	b.do(chromedp.Navigate(address.String()))
	return b
}

func (b browser) do(step chromedp.Action[chromedp.Void]) {
	b.t.Helper()
	check(b.t, chromedp.Do(b.ctx, step))
}

// click waits for an element, and clicks the start of it with the mouse.
func (b browser) click(selector string) {
	b.t.Helper()
	b.wait(selector)
	at := evaluate[[2]float64](b, `(e => {
		e.scrollIntoView({block: "nearest", inline: "start"});
		const box = e.getBoundingClientRect();
		return [box.left + 10, box.top + 8];
	})(document.querySelector(`+quoted(b.t, selector)+`))`)
	b.do(chromedp.MouseClickXY(at[0], at[1]))
}

func (b browser) wait(selector string) {
	b.t.Helper()
	for deadline := time.Now().Add(time.Minute); len(b.texts(selector)) == 0; time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			b.t.Fatalf("nothing matches %s", selector)
		}
	}
}

// texts returns the text of each element that matches.
func (b browser) texts(selector string) []string {
	b.t.Helper()
	return evaluate[[]string](b, `[...document.querySelectorAll(`+quoted(b.t, selector)+`)].map(e => e.textContent)`)
}

func evaluate[T any](b browser, expression string) T {
	b.t.Helper()
	value, err := chromedp.Run(b.ctx, chromedp.Evaluate[T](expression))
	check(b.t, err)
	return value
}

func quoted(t *testing.T, text string) string {
	literal, err := json.Marshal(text)
	check(t, err)
	return string(literal)
}
