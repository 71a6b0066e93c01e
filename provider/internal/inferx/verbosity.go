package inferx

import (
	"slices"
	"strconv"
	"strings"
)

// safeVerbosity is the highest log level at which Pulumi's SDK keeps secrets.
// From the next on, it logs the plain value inside each one that it sends or receives.
const safeVerbosity = 8

// CapVerbosity lowers the log level that `pulumi --logflow` puts in a plugin's arguments.
func CapVerbosity(args []string) []string {
	args = slices.Clone(args)
	for i, arg := range args {
		if text, isLevel := strings.CutPrefix(arg, "-v="); isLevel {
			if level, err := strconv.Atoi(text); err == nil && level > safeVerbosity {
				args[i] = "-v=" + strconv.Itoa(safeVerbosity)
			}
		}
	}
	return args
}
