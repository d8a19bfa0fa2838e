// Gocompile trains language models through the compiler, samples text
// from them, and explains what the compiler makes of a training step.
//
//	gocompile train [flags]
//	gocompile data [flags]
//	gocompile eval [flags]
//	gocompile merge [flags]
//	gocompile generate [flags]
//	gocompile explain [flags]
//	gocompile compare [flags]
//	gocompile bench [flags]
//	gocompile doctor [flags]
//	gocompile vet [flags] PACKAGES
//	gocompile cache [clean]
//	gocompile version
//	gocompile completion SHELL
//
// The exit status is 0 for success, 1 for a run that failed and 2 for bad usage.
package main

import (
	"errors"
	"io"
	"os"
	"runtime"

	"github.com/spf13/cobra"

	"github.com/gocompile/gocompile/cmd/gocompile/internal/doctor"
	"github.com/gocompile/gocompile/cmd/gocompile/internal/vetdriver"
	"github.com/gocompile/gocompile/runtime/ranks"
)

const exitFailed, exitUsage = 1, 2

// These bytes are never touched and take no memory, but Go's collector paces itself by them. Tensors live
// outside the heap, which is otherwise so small that a short step would meet a collection every dozen.
const ballast = 16 << 20

func main() {
	defer runtime.KeepAlive(make([]byte, ballast))
	if vetdriver.IsToolCall(os.Args[1:]) {
		vetdriver.ServeToolCall()
	}
	doctor.ServeIfWorker()
	os.Exit(execute(os.Args[1:], os.Stdout, os.Stderr))
}

// A runError comes from a command's work. Every other error is in its usage.
type runError struct{ error }

func failed(err error) error {
	if err == nil {
		return nil
	}
	return runError{err}
}

func rootCommand(stdout, stderr io.Writer) *cobra.Command {
	root := &cobra.Command{
		Use:   "gocompile",
		Short: "A tracing compiler for training steps",
		Example: `  gocompile train --data notes.txt --save mine
  gocompile generate --model mine --prompt "It was"
  gocompile doctor`,
		Version:       version(),
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	if terminalOf(stdout) != nil { // a pipe gets a model's text as it was drawn
		stdout = escaping{stdout}
	}
	root.SetOut(stdout)
	root.SetErr(escaping{stderr})
	root.AddCommand(trainCommand(), dataCommand(), evalCommand(), mergeCommand(), generateCommand(), explainCommand(), vetCommand(), compareCommand(), benchCommand(),
		doctorCommand(), cacheCommand(), versionCommand())
	addCompletion(root)
	return root
}

// execute runs a command line and returns its exit status.
func execute(args []string, stdout, stderr io.Writer) int {
	root := rootCommand(stdout, stderr)
	root.SetArgs(args)

	defer ranks.Disconnect() // once any error has been printed
	cmd, err := root.ExecuteC()
	if err == nil {
		return 0
	}
	root.PrintErrln("gocompile:", err)
	if stopped, ok := errors.AsType[interruptError](err); ok {
		return exitSignal + stopped.signal
	}
	if errors.As(err, &runError{}) {
		return exitFailed
	}
	root.PrintErrf("Run '%s --help' for usage.\n", cmd.CommandPath())
	return exitUsage
}
