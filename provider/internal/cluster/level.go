package cluster

import (
	"fmt"
	"slices"
	"strings"
)

// Level is a degree of health. Each includes those before it.
type Level int

// The levels. LevelNone is "not even Talos answers" in a finding, and "use the
// default" in a Spec.
const (
	LevelNone Level = iota
	LevelTalos
	LevelEtcd
	LevelAPI
	LevelRegistered
	LevelReady
)

var levelNames = []string{"none", "talos", "etcd", "api", "registered", "ready"}

func (l Level) String() string { return levelNames[l] }

// ParseLevel reads a level that a user can wait for.
func ParseLevel(text string) (Level, error) {
	if i := slices.Index(levelNames, strings.ToLower(strings.TrimSpace(text))); i > 0 {
		return Level(i), nil
	}
	return LevelNone, fmt.Errorf("%q is not a health level; use one of %s", text, strings.Join(levelNames[1:], ", "))
}

// MarshalText stores a level by name, so that state survives a new level.
func (l Level) MarshalText() ([]byte, error) { return []byte(l.String()), nil }

// UnmarshalText reads what MarshalText wrote.
func (l *Level) UnmarshalText(text []byte) (err error) {
	if *l = LevelNone; string(text) != LevelNone.String() {
		*l, err = ParseLevel(string(text))
	}
	return err
}
