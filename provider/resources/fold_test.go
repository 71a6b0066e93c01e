package resources

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestOnlyOverlongLinesOfAPreviewAreFolded(t *testing.T) {
	name := strings.Repeat("n", 50)
	image := name + name
	for text, want := range map[string]string{
		"will:\n  1. drain a, then a -> b":                            "will:\n  1. drain a, then a -> b",
		"  ~ image: " + image + " -> " + image:                        "  ~ image: " + image + "\n      -> " + image,
		"  1. pull on " + name + ", " + name + ", " + name + " and z": "  1. pull on " + name + ", " + name + ",\n      " + name + " and z",
		image + image: image + image,
	} {
		require.Equal(t, want, fold(text))
	}
}
