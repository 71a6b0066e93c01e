package cluster

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/blang/semver/v4"
)

// Version is a Talos or Kubernetes release. The zero value means "not known".
type Version struct {
	Major, Minor, Patch int
	Pre                 string // Such as "rc.1".
}

// ParseVersion reads a full release number, with or without its leading v.
func ParseVersion(text string) (Version, error) {
	parsed, err := semver.Parse(strings.TrimPrefix(strings.ToLower(strings.TrimSpace(text)), "v"))
	const largest = 9999
	if err != nil || len(parsed.Build) > 0 || parsed.Major == 0 || max(parsed.Major, parsed.Minor, parsed.Patch) > largest {
		return Version{}, fmt.Errorf("%q is not a version; give all three numbers, as in v1.2.3", text)
	}
	_, pre, _ := strings.Cut(parsed.String(), "-")
	return Version{Major: int(parsed.Major), Minor: int(parsed.Minor), Patch: int(parsed.Patch), Pre: pre}, nil
}

// IsZero reports whether the version is not known.
func (v Version) IsZero() bool { return v == Version{} }

// String is the version with its leading v, or empty if it is not known.
func (v Version) String() string {
	switch {
	case v.IsZero():
		return ""
	case v.Pre != "":
		return fmt.Sprintf("v%d.%d.%d-%s", v.Major, v.Minor, v.Patch, v.Pre)
	}
	return fmt.Sprintf("v%d.%d.%d", v.Major, v.Minor, v.Patch)
}

// Series is the first release of the same minor version.
func (v Version) Series() Version { return Version{Major: v.Major, Minor: v.Minor} }

// Short names the minor version, as in 1.13.
func (v Version) Short() string { return fmt.Sprintf("%d.%d", v.Major, v.Minor) }

// Compare orders versions as semantic versioning does.
func (v Version) Compare(other Version) int {
	order := cmp.Or(cmp.Compare(v.Major, other.Major), cmp.Compare(v.Minor, other.Minor), cmp.Compare(v.Patch, other.Patch))
	if order != 0 || v.Pre == other.Pre {
		return order
	}
	ours, _ := semver.ParseTolerant(v.String())
	theirs, _ := semver.ParseTolerant(other.String())
	return ours.Compare(theirs)
}

// MarshalText implements encoding.TextMarshaler.
func (v Version) MarshalText() ([]byte, error) { return []byte(v.String()), nil }

// UnmarshalText implements encoding.TextUnmarshaler.
func (v *Version) UnmarshalText(text []byte) (err error) {
	if *v = (Version{}); len(text) > 0 {
		*v, err = ParseVersion(string(text))
	}
	return err
}
