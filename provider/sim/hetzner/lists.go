package hetzner

import "slices"

// These never change their argument, and never return nil, which JSON would
// show as null.

func each[T, U any](items []T, convert func(T) U) []U {
	converted := make([]U, len(items))
	for i, item := range items {
		converted[i] = convert(item)
	}
	return converted
}

func filter[T any](items []T, keep func(T) bool) []T {
	kept := []T{}
	for _, item := range items {
		if keep(item) {
			kept = append(kept, item)
		}
	}
	return kept
}

func without[T comparable](items []T, unwanted T) []T {
	return filter(items, func(item T) bool { return item != unwanted })
}

func first[T any](items []T, match func(T) bool) (item T, ok bool) {
	if i := slices.IndexFunc(items, match); i >= 0 {
		return items[i], true
	}
	return item, false
}

func ids[T record](rows []T) []int64 { return each(rows, func(row T) int64 { return row.meta().id }) }

func or[T any](given *T, fallback T) T {
	if given == nil {
		return fallback
	}
	return *given
}
