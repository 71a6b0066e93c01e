package rescue

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"mvdan.cc/sh/v3/expand"
	"mvdan.cc/sh/v3/interp"
	"mvdan.cc/sh/v3/syntax"
)

const (
	statusFailed   = 1
	statusUsage    = 2
	statusNotFound = 127

	// These bound what a script can cost.
	maxRunTime  = time.Minute
	maxCommands = 1000
	maxData     = 1 << 20
)

type streams struct {
	in       io.Reader
	out, err io.Writer
}

// shell is one SSH session.
type shell struct {
	System

	files *files

	commands atomic.Int64
}

// run is bash with these arguments. It returns the exit status.
func (sh *shell) run(ctx context.Context, args []string, std streams, env expand.Environ) int {
	ctx, cancel := context.WithTimeout(ctx, maxRunTime)
	defer cancel()

	program, params, err := sh.load(args, std.in)
	if err != nil {
		fmt.Fprintln(std.err, "bash:", err)
		return statusUsage
	}

	variables := []string{"HOME=/root", "USER=root", "UID=0", "EUID=0", "GID=0", "PATH=/dev/null", "TMPDIR=/dev/null"}
	if env != nil {
		for name, variable := range env.Each {
			if variable.Exported {
				variables = append(variables, name+"="+variable.String())
			}
		}
	}

	runner, err := interp.New(
		interp.Dir("/"), interp.Env(expand.ListEnviron(variables...)), interp.Params(params...),
		interp.StdIO(std.in, &lockedWriter{w: std.out}, &lockedWriter{w: std.err}),
		interp.CallHandler(sh.call),
		interp.ExecHandlers(func(interp.ExecHandlerFunc) interp.ExecHandlerFunc { return sh.exec }),
		interp.OpenHandler(sh.open),
		interp.StatHandler(func(_ context.Context, name string, _ bool) (fs.FileInfo, error) { return sh.files.stat(name) }),
		interp.ReadDirHandler2(func(context.Context, string) ([]fs.DirEntry, error) { return nil, nil }),
	)
	if err == nil {
		err = runner.Run(ctx, program)
	}
	if status, ok := errors.AsType[interp.ExitStatus](err); ok || err == nil {
		return int(status)
	}
	fmt.Fprintln(std.err, "bash:", err)
	return statusFailed
}

// load finds the script: after -c, in a file, or on standard input.
func (sh *shell) load(args []string, in io.Reader) (program *syntax.File, params []string, err error) {
	var inline, piped bool
	for len(args) > 0 && strings.HasPrefix(args[0], "-") {
		letters := args[0][1:]
		args = args[1:]
		inline, piped = inline || strings.Contains(letters, "c"), piped || strings.Contains(letters, "s")
		for _, letter := range strings.Trim(letters, "-") {
			if letter == 'o' && len(args) > 0 {
				params, args = append(params, "-o", args[0]), args[1:]
			} else if !strings.ContainsRune("csl", letter) {
				params = append(params, "-"+string(letter))
			}
		}
	}

	var script []byte
	switch {
	case inline && len(args) == 0:
		return nil, nil, errors.New("-c: option requires an argument")
	case inline:
		script, args = []byte(args[0]), args[min(2, len(args)):]
	case piped || len(args) == 0:
		script = readAll(in)
	default:
		if script, err = sh.files.read(args[0]); err != nil {
			return nil, nil, err
		}
		args = args[1:]
	}

	if program, err = syntax.NewParser().Parse(strings.NewReader(string(script)), ""); err != nil {
		return nil, nil, fmt.Errorf("syntax error: %w", err)
	}
	syntax.Walk(program, func(node syntax.Node) bool {
		if _, ok := node.(*syntax.ProcSubst); ok { // it would make a FIFO on the host
			err = errors.New("the simulator has no process substitution")
		}
		return err == nil
	})
	return program, append(append(params, "--"), args...), err
}

func (sh *shell) call(_ context.Context, args []string) ([]string, error) {
	if sh.commands.Add(1) > maxCommands {
		return nil, fmt.Errorf("the simulator runs at most %d commands in a session", maxCommands)
	}
	return keepOffTheHost(args), nil
}

// keepOffTheHost turns the builtins that would look at this machine's files, or
// parse text that load has not seen, into imitated programs.
func keepOffTheHost(args []string) []string {
	switch args[0] {
	case "command", "builtin", "type":
		if args[0] == "type" || (len(args) > 1 && args[1] == "-v") {
			return []string{"which", args[len(args)-1]}
		}
		if len(args) > 1 {
			return keepOffTheHost(args[1:])
		}
	case "eval":
		return []string{"bash", "-c", strings.Join(args[1:], " ")}
	case "source", ".":
		return append([]string{"bash"}, args[1:]...)
	case "cd", "pushd", "popd": // there is one directory
		return []string{"true"}
	}
	return args
}

func (sh *shell) exec(ctx context.Context, args []string) error {
	handler := interp.HandlerCtx(ctx)
	std := streams{handler.Stdin, handler.Stdout, handler.Stderr}

	status := statusNotFound
	switch name := path.Base(args[0]); {
	case name == "bash" || name == "sh":
		if name == "sh" && strings.Contains(strings.Join(args, " "), "pipefail") {
			fmt.Fprintln(std.err, "sh: 1: set: Illegal option -o pipefail") // Debian's sh is dash
			return interp.ExitStatus(statusUsage)
		}
		status = sh.run(ctx, args[1:], std, handler.Env)
	case programs[name] != nil:
		status = (&process{shell: sh, streams: std, name: name}).run(args[1:])
	default:
		fmt.Fprintf(std.err, "bash: line 1: %s: command not found\n", args[0])
	}
	if status != 0 {
		return interp.ExitStatus(status)
	}
	return nil
}

// lockedWriter lets the programs of a pipeline share an SSH stream.
type lockedWriter struct {
	mu sync.Mutex
	w  io.Writer
}

func (l *lockedWriter) Write(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.w.Write(p)
}

func readAll(in io.Reader) []byte {
	if in == nil {
		return nil
	}
	data, _ := io.ReadAll(io.LimitReader(in, maxData))
	return data
}
