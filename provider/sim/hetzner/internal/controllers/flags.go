package controllers

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"
	"time"
)

// flags is a command line. Reading a bad value leaves an error in err.
type flags struct {
	values map[string][]string
	err    error
}

func parseFlags(args []string) *flags {
	f := &flags{values: map[string][]string{}}
	for i, arg := range args {
		if !strings.HasPrefix(arg, "-") {
			continue
		}
		name, value, joined := strings.Cut(strings.TrimLeft(arg, "-"), "=")
		if !joined {
			if value = "true"; i+1 < len(args) && !strings.HasPrefix(args[i+1], "-") {
				value = args[i+1]
			}
		}
		name = strings.ReplaceAll(name, "_", "-")
		f.values[name] = append(f.values[name], value)
	}
	return f
}

// text is the last value given.
func (f *flags) text(name, fallback string) string {
	if values := f.values[name]; len(values) > 0 {
		return values[len(values)-1]
	}
	return fallback
}

func readFlag[T any](f *flags, name, fallback string, parse func(string) (T, error)) T {
	value, err := parse(f.text(name, fallback))
	if err != nil {
		f.err = cmp.Or(f.err, fmt.Errorf("invalid argument %q for \"--%s\" flag", f.text(name, fallback), name))
	}
	return value
}

func (f *flags) on(name string, fallback bool) bool {
	return readFlag(f, name, strconv.FormatBool(fallback), strconv.ParseBool)
}

func (f *flags) duration(name, fallback string) time.Duration {
	return readFlag(f, name, fallback, time.ParseDuration)
}

func (f *flags) number(name, fallback string) float64 {
	return readFlag(f, name, fallback, func(text string) (float64, error) { return strconv.ParseFloat(text, 64) })
}
