// Package fuzztest gives fuzz targets a generated corpus. An ordinary test run
// plays it, and the fuzzer, which knows only bytes, starts from it.
package fuzztest

import (
	"math/rand/v2"
	"regexp"
	"slices"
	"strings"
	"testing"
)

var (
	token = regexp.MustCompile(`[\w+/=-]+|\s+|.`)
	// awkward are the words on which parsers of YAML, numbers and addresses tend to trip.
	awkward = []string{
		"", " ", "\n", "\t", "\x00", "\xff", "é", "\u2028", ":", "::", ".", ",", "-", "%", "@", "/", "#", "'", `"`, "[", "]", "{", "}", "[]", "{}", "[null]",
		"null", "~", "true", "0", "-1", "00", "1e9", "65536", "99999999999999999999", ".inf", "2024-01-01", "&a ", "*a", "<<", "!!binary ", "|", "\n---\n", "$patch",
	}
)

// Seed adds the seeds to a target's corpus, and so many mutations of them. The
// same seeds always give the same mutations.
func Seed(f *testing.F, mutations int, seeds ...string) {
	var tokens [][]string
	for _, seed := range slices.Sorted(slices.Values(seeds)) {
		f.Add(seed)
		tokens = append(tokens, append(token.FindAllString(seed, -1), ""))
	}
	dice := rand.New(rand.NewPCG(1, 1))
	for range mutations {
		words := slices.Clone(oneOf(dice, tokens))
		for range 1 + dice.IntN(2) {
			switch i := dice.IntN(len(words)); dice.IntN(4) {
			case 0:
				words[i] = oneOf(dice, awkward)
			case 1:
				words[i] += oneOf(dice, awkward)
			case 2:
				words[i] = oneOf(dice, oneOf(dice, tokens))
			default:
				other := oneOf(dice, tokens)
				words = append(words[:i], other[dice.IntN(len(other)):]...)
			}
		}
		f.Add(strings.Join(words, ""))
	}
}

func oneOf[T any](dice *rand.Rand, choices []T) T { return choices[dice.IntN(len(choices))] }
