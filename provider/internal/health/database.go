package health

import (
	"fmt"
	"maps"
	"slices"
	"strings"
)

// Warnings words what fails no level, and should be seen to all the same.
func (r Report) Warnings() []string { return append(r.Diagnostics(), r.QuotaWarnings()...) }

// QuotaWarnings names the etcd members that are near their quota, in one warning.
// It leaves the quota itself out, since a secret patch may have set that.
func (r Report) QuotaWarnings() []string {
	var sizes []string
	remedy := "Set defragment to a new value, which frees the part that is not in use."
	for _, name := range slices.Sorted(maps.Keys(r.Nodes)) {
		database := r.Nodes[name].Database
		if !database.NearlyFull() {
			continue
		}
		sizes = append(sizes, r.databaseOf(name))
		if database.Size = database.InUse; database.NearlyFull() {
			remedy = "Delete Kubernetes objects and then set defragment to a new value, or raise quota-backend-bytes in cluster.etcd.extraArgs."
		}
	}
	if len(sizes) == 0 {
		return nil
	}
	return []string{fmt.Sprintf("etcd has reached 80%% of its quota, and at 100%% Kubernetes refuses writes: %s. %s", strings.Join(sizes, ", "), remedy)}
}

// Databases words the size of each etcd member that was read, or is empty.
func (r Report) Databases() string {
	var sizes []string
	for _, name := range slices.Sorted(maps.Keys(r.Nodes)) {
		if r.Nodes[name].Database.Size > 0 {
			sizes = append(sizes, r.databaseOf(name))
		}
	}
	return strings.Join(sizes, ", ")
}

func (r Report) databaseOf(name string) string {
	database := r.Nodes[name].Database
	return fmt.Sprintf("%s has %s (%s in use)", name, Mebibytes(database.Size), Mebibytes(database.InUse))
}

// Mebibytes words a number of bytes.
func Mebibytes(bytes int64) string { return fmt.Sprintf("%.1f MiB", float64(bytes)/(1<<20)) }
