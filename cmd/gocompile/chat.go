package main

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"golang.org/x/term"

	"github.com/gocompile/gocompile/cmd/gocompile/internal/chat"
	"github.com/gocompile/gocompile/cmd/gocompile/internal/dataset"
	"github.com/gocompile/gocompile/cmd/gocompile/internal/generate"
)

// opening returns the conversation as it stands before the first question.
func (g *generation) opening(template *chat.Chat) (c chat.Conversation, err error) {
	if g.system != "" {
		c.Messages = []chat.Message{{Role: "system", Content: g.system}}
	}
	c.Variables = map[string]json.RawMessage{}
	for _, pair := range g.variables {
		name, value, _ := strings.Cut(pair, "=")
		if !template.Mentions(name) {
			g.cmd.PrintErrf("gocompile: warning: the chat template has no variable %q, so that --chat-var changes nothing\n", name)
		}
		if python := strings.ToLower(value); python == "true" || python == "false" {
			value = python
		}
		if c.Variables[name] = []byte(value); !json.Valid(c.Variables[name]) {
			c.Variables[name], _ = json.Marshal(value) // a string cannot fail
		}
	}
	if g.tools != "" {
		c.Variables["tools"], err = dataset.ReadTools(g.tools)
	}
	return c, err
}

// converse answers --prompt, or else each line of stdin that is not blank.
func (g *generation) converse(sequence *generate.Sequence, template *chat.Chat, c chat.Conversation) error {
	answer := func(role, content string) error {
		c.Messages = append(c.Messages, chat.Message{Role: role, Content: content})
		r, err := sequence.Reply(g.stream(), template, &c, g.tokens)
		if err = g.finish(r, err); err == nil && r.Stop == generate.StopLength && !g.json {
			g.cmd.PrintErrf("gocompile: warning: the answer was cut at --tokens %d\n", g.tokens)
		}
		return err
	}
	if g.cmd.Flags().Changed("prompt") {
		return answer("user", g.prompt)
	}
	for readLine := g.lineReader(); ; {
		line, end := readLine()
		if end != nil && !errors.Is(end, io.EOF) {
			return fmt.Errorf("reading stdin: %w", end)
		}
		var err error
		switch line = strings.TrimSpace(line); {
		case line == "/exit":
			return nil
		case strings.HasPrefix(line, "/tool "):
			err = answer("tool", strings.TrimSpace(line[len("/tool "):]))
		case line != "":
			err = answer("user", line)
		}
		if err != nil || end != nil {
			return err
		}
	}
}

// lineReader returns a function that reads the next turn from stdin.
func (g *generation) lineReader() func() (string, error) {
	stdin, isFile := g.cmd.InOrStdin().(*os.File)
	screen := terminalOf(g.cmd.ErrOrStderr())
	if isFile && terminalOf(stdin) != nil && screen != nil {
		g.cmd.PrintErrln("/exit or Ctrl-D ends the chat")
		if os.Getenv("TERM") != "dumb" {
			return newEditor(stdin, screen).readTurn
		}
	}
	lines := bufio.NewReader(g.cmd.InOrStdin())
	return func() (string, error) {
		if isFile && terminalOf(stdin) != nil {
			g.cmd.PrintErr("> ")
		}
		line, err := lines.ReadString('\n')
		return strings.TrimPrefix(line, "\ufeff"), err
	}
}

// An editor reads lines at a terminal, with the usual keys for editing and history.
type editor struct {
	*term.Terminal
	keyboard int
}

func newEditor(keyboard, screen *os.File) editor {
	return editor{term.NewTerminal(struct {
		io.Reader
		io.Writer
	}{keyboard, screen}, ""), int(keyboard.Fd())}
}

// readTurn takes lines that are pasted together as one turn. The terminal is raw only meanwhile, so Ctrl-C still
// stops an answer.
func (e editor) readTurn() (turn string, err error) {
	cooked, err := term.MakeRaw(e.keyboard)
	if err != nil {
		return "", err
	}
	defer func() { _ = term.Restore(e.keyboard, cooked) }() // a terminal that is gone needs none
	if width, height, err := term.GetSize(e.keyboard); err == nil && width > 0 {
		_ = e.SetSize(width, height) // reading reports a broken terminal
	}
	e.SetBracketedPasteMode(true)
	defer e.SetBracketedPasteMode(false)
	for e.SetPrompt("> "); ; e.SetPrompt("  ") {
		line, err := e.ReadLine()
		switch {
		case errors.Is(err, term.ErrPasteIndicator):
			turn += line + "\n"
		case err != nil:
			_, _ = e.Write([]byte("\n"))
			return "", err
		default:
			return turn + line, nil
		}
	}
}
