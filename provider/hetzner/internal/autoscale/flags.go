package autoscale

import (
	"strconv"
	"strings"
	"time"
)

// Flags are the autoscaler's arguments, each as --name=value or --name.
type Flags []string

// Value is what the last flag of a name says. One with no value says true.
func (f Flags) Value(name string) (value string, set bool) {
	for _, flag := range f {
		if key, text, valued := strings.Cut(strings.TrimLeft(flag, "-"), "="); key == name && valued {
			value, set = text, true
		} else if key == name {
			value, set = "true", true
		}
	}
	return value, set
}

func flagOr[T any](f Flags, name string, parse func(string) (T, error), fallback T) T {
	text, _ := f.Value(name)
	if value, err := parse(text); err == nil {
		return value
	}
	return fallback
}

// on reads a flag whose default is true.
func (f Flags) on(name string) bool { return flagOr(f, name, strconv.ParseBool, true) }

// EnforceMinimum reports whether the autoscaler grows a pool to its minimum,
// which the provider has it do unless a flag says otherwise.
func (f Flags) EnforceMinimum() bool { return f.on("enforce-node-group-min-size") }

func (f Flags) duration(name string, fallback time.Duration) time.Duration {
	return flagOr(f, name, time.ParseDuration, fallback)
}

func (f Flags) threshold() float64 {
	return flagOr(f, "scale-down-utilization-threshold", func(text string) (float64, error) { return strconv.ParseFloat(text, 64) }, 0.5)
}

// spell writes a duration as a user would: 10m, not 10m0s.
func spell(duration time.Duration) string {
	text := duration.Round(time.Second).String()
	if strings.HasSuffix(text, "m0s") {
		text = strings.TrimSuffix(text, "0s")
	}
	return strings.Replace(text, "h0m", "h", 1)
}
