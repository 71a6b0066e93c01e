package inferx

import (
	p "github.com/pulumi/pulumi-go-provider"
)

// changedPaths lists where two sets of inputs differ, for `pulumi preview --diff`.
func changedPaths(before, after Input) map[string]p.PropertyDiff {
	paths := map[string]p.PropertyDiff{}
	var compare func(before, after Input)
	compare = func(before, after Input) {
		// The keys of a secret map are secret too.
		open := before.value.IsMap() && after.value.IsMap() && !before.value.Secret() && !after.value.Secret()
		switch {
		case open:
			for key, entry := range after.Entries() {
				compare(before.Get(key), entry)
			}
			for key, entry := range before.Entries() {
				if !after.Get(key).IsSet() {
					paths[entry.Path()] = p.PropertyDiff{Kind: p.Delete, InputDiff: true}
				}
			}
		case !before.IsSet():
			paths[after.Path()] = p.PropertyDiff{Kind: p.Add, InputDiff: true}
		case !before.value.Equals(after.value):
			paths[after.Path()] = p.PropertyDiff{Kind: p.Update, InputDiff: true}
		}
	}
	compare(before, after)
	return paths
}
