package rescue

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"path"
	"slices"
	"strings"

	"github.com/spf13/pflag"
)

// process is one run of an imitated program.
type process struct {
	*shell
	streams

	name  string
	flags *pflag.FlagSet
}

// A program lists the options that it has. Each is a long name, then "/" and a
// letter if it has one, then "=" if it takes a value.
type program struct {
	options string
	main    func(p *process, operands []string) error
}

// exit is a failure with a status of its own.
type exit struct {
	status int
	error
}

const decompressorOptions = "decompress/d uncompress stdout/c to-stdout keep/k force/f quiet/q verbose/v test/t threads/T= output/o= rm"

var programs map[string]*program

func init() { // which refers to the map
	idle := &program{main: func(*process, []string) error { return nil }}
	programs = map[string]*program{
		"curl": {"fail/f fail-with-body silent/s show-error/S location/L output/o= remote-name/O insecure/k ipv4/4 " +
			"progress-bar/# no-progress-meter retry= retry-delay= retry-max-time= retry-all-errors retry-connrefused " +
			"connect-timeout= max-time/m= speed-limit/Y= speed-time/y= continue-at/C= proto= proto-redir= tlsv1.2 http1.1 " +
			"globoff/g user-agent/A= header/H= url=", curl},
		"wget": {"quiet/q no/n= no-verbose output-document/O= tries/t= timeout/T= read-timeout= connect-timeout= waitretry= " +
			"retry-connrefused retry-on-http-error= continue/c progress= show-progress inet4-only/4 https-only", wget},
		"xz": decompressor("xz", ""), "unxz": decompressor("xz", "d"), "xzcat": decompressor("xz", "dc"),
		"zstd": decompressor("zst", ""), "unzstd": decompressor("zst", "d"), "zstdcat": decompressor("zst", "dc"),
		"gzip": decompressor("gz", ""), "gunzip": decompressor("gz", "d"), "zcat": decompressor("gz", "dc"),
		"dd":         {"", dd},
		"cat":        {"", cat},
		"rm":         {"force/f recursive/r", rm},
		"blkdiscard": {"force/f zeroout/z verbose/v", wipe},
		"wipefs":     {"all/a force/f quiet/q", wipe},
		"which":      {"", which},
		"uname":      {"machine/m", uname},
		"reboot":     {"force/f", func(p *process, _ []string) error { p.Server.Reboot(); return nil }},
		"poweroff":   {"force/f", func(p *process, _ []string) error { p.Server.PowerOff(); return nil }},
		"shutdown":   {"reboot/r halt/h poweroff/P", shutdown},
		"sync":       idle, "sleep": idle, "partprobe": idle, "udevadm": idle,
	}
}

func (p *process) run(args []string) int {
	program := programs[p.name]

	p.flags = pflag.NewFlagSet(p.name, pflag.ContinueOnError)
	p.flags.SetOutput(io.Discard)
	for option := range strings.FieldsSeq(program.options) {
		option, takesValue := strings.CutSuffix(option, "=")
		if long, short, _ := strings.Cut(option, "/"); takesValue {
			p.flags.StringP(long, short, "", "")
		} else {
			p.flags.BoolP(long, short, false, "")
		}
	}

	var err error
	if wrong := p.flags.Parse(args); wrong != nil {
		err = exit{statusUsage, wrong}
	} else if err = program.main(p, p.flags.Args()); err == nil {
		return 0
	}
	fmt.Fprintf(p.err, "%s: %v\n", p.name, err)
	if own, ok := errors.AsType[exit](err); ok {
		return own.status
	}
	return statusFailed
}

func (p *process) has(options ...string) bool { return slices.ContainsFunc(options, p.flags.Changed) }
func (p *process) value(option string) string { return p.flags.Lookup(option).Value.String() }

// input and output take "-" or nothing for the standard streams.
func (p *process) input(name string) ([]byte, error) {
	if name == "" || name == "-" {
		return readAll(p.in), nil
	}
	return p.files.read(name)
}

func (p *process) output(name string, data []byte) {
	if name == "" || name == "-" {
		_, _ = p.out.Write(data)
		return
	}
	p.write(name, data)
}

func curl(p *process, operands []string) error {
	if p.has("url") {
		operands = append(operands, p.value("url"))
	}
	if len(operands) != 1 {
		return exit{statusUsage, errors.New("give one URL")}
	}
	to := p.value("output")
	if p.has("remote-name") {
		to = path.Base(operands[0])
	}

	data, err := p.Server.Internet().get(operands[0])
	switch {
	case errors.Is(err, errNoHost):
		return exit{6, fmt.Errorf("(6) %w", err)}
	case errors.Is(err, errNotFound) && p.has("fail", "fail-with-body"):
		return exit{22, errors.New("(22) The requested URL returned error: 404")}
	case errors.Is(err, errNotFound):
		data, err = []byte("not found\n"), nil
	case !p.has("location"): // the factory redirects to its cache
		data, err = nil, nil
	case err != nil:
		err = exit{18, fmt.Errorf("(18) %w", err)}
	}
	p.output(to, data)
	return err
}

func wget(p *process, operands []string) error {
	if len(operands) != 1 {
		return errors.New("give one URL")
	}
	data, err := p.Server.Internet().get(operands[0])
	p.output(cmp.Or(p.value("output-document"), path.Base(operands[0])), data)

	switch {
	case errors.Is(err, errNotFound):
		return exit{8, errors.New("ERROR 404: Not Found")}
	case err != nil:
		return exit{4, err}
	}
	return nil
}

// decompressor takes the letters of the options that the program's name implies.
func decompressor(format, implied string) *program {
	return &program{decompressorOptions, func(p *process, operands []string) error {
		if !p.has("decompress", "uncompress", "test") && !strings.Contains(implied, "d") {
			return errors.New("the simulator can only decompress")
		}
		from := cmp.Or(strings.Join(operands, " "), "-")
		packed, err := p.input(from)
		if err != nil {
			return err
		}

		data, err := decompress(format, packed)
		switch plain, suffixed := strings.CutSuffix(from, "."+format); {
		case p.has("test"):
		case p.has("output") && format != "zst":
			return errors.New("invalid option -- 'o'")
		case p.has("output"):
			p.output(p.value("output"), data)
		case from == "-" || p.has("stdout", "to-stdout") || strings.Contains(implied, "c"):
			p.output("-", data)
		case !suffixed:
			return fmt.Errorf("%s: unknown suffix", from)
		case err == nil:
			p.output(plain, data)
		}
		return err
	}}
}

func dd(p *process, operands []string) error {
	settings := map[string]string{}
	for _, operand := range operands {
		key, value, ok := strings.Cut(operand, "=")
		if !ok || !slices.Contains(strings.Fields("if of bs ibs obs count seek skip conv iflag oflag status"), key) {
			return fmt.Errorf("unrecognized operand '%s'", operand)
		}
		settings[key] = value
	}

	data, err := p.input(settings["if"])
	if err != nil {
		return err
	}
	if cmp.Or(settings["seek"], "0") != "0" || cmp.Or(settings["skip"], "0") != "0" || settings["count"] != "" {
		data = data[:len(data)/2] // a part of an image, or one in the wrong place, does not boot
	}
	p.output(settings["of"], data)
	return nil
}

func cat(p *process, operands []string) error {
	if len(operands) == 0 {
		operands = []string{"-"}
	}
	for _, name := range operands {
		data, err := p.input(name)
		if err != nil {
			return err
		}
		p.output("-", data)
	}
	return nil
}

func rm(p *process, operands []string) error {
	for _, name := range operands {
		if _, err := p.files.read(name); err != nil && !p.has("force") {
			return err
		}
		p.files.remove(name)
	}
	return nil
}

func wipe(p *process, operands []string) error {
	if device := strings.Join(operands, " "); device != diskDevice {
		return missing(device)
	}
	p.Server.Overwrite(nil)
	return nil
}

func which(p *process, operands []string) error {
	for _, name := range operands {
		if programs[name] == nil && name != "bash" && name != "sh" {
			return fmt.Errorf("no %s", name)
		}
		fmt.Fprintln(p.out, "/usr/bin/"+name)
	}
	return nil
}

func uname(p *process, _ []string) error {
	answer := "Linux"
	if p.has("machine") {
		answer = map[string]string{"amd64": "x86_64", "arm64": "aarch64"}[p.Arch]
	}
	_, err := fmt.Fprintln(p.out, answer)
	return err
}

func shutdown(p *process, _ []string) error {
	if p.has("reboot") {
		p.Server.Reboot()
	} else {
		p.Server.PowerOff()
	}
	return nil
}
