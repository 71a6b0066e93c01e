// Command generate writes the table of package removed. It downloads the source
// of each Kubernetes minor version as Go modules, and compares it with the one before.
//
//	go run ./provider/internal/removed/generate > provider/internal/removed/table.txt
package main

import (
	"encoding/json"
	"fmt"
	"log"
	"maps"
	"os"
	"os/exec"
	"slices"
	"strings"
)

// releases holds one release of each minor version from firstMinor on. Any will
// do: a patch release removes nothing.
var releases = []string{"v1.29.6", "v1.30.14", "v1.31.14", "v1.32.13", "v1.33.13", "v1.34.4", "v1.35.12", "v1.36.8", "v1.37.3"}

const firstMinor = 29

// fromChangelogs are removals in modules that are not read.
var fromChangelogs = map[string]int{"flag kube-controller-manager concurrent-service-syncs": 37}

func main() {
	// Each holds the minor version since which a fact has been so without a break.
	removedIn, lockedIn := map[string]int{}, map[string]int{}
	var before facts
	for i, release := range releases {
		minor := firstMinor + i
		now := read(download(release, minor), minor)
		for fact := range before.offered {
			if !now.offered[fact] {
				removedIn[fact] = minor
			}
		}
		maps.DeleteFunc(removedIn, func(fact string, _ int) bool { return now.offered[fact] })
		for lock := range now.locked {
			if !before.locked[lock] {
				lockedIn[lock] = minor
			}
		}
		// A lock that was lifted again is left out.
		maps.DeleteFunc(lockedIn, func(lock string, _ int) bool {
			gate, _, _ := strings.Cut(strings.TrimPrefix(lock, "value "), "=")
			return !now.locked[lock] && now.offered["gate "+gate]
		})
		before = now
	}
	maps.Copy(removedIn, lockedIn)
	maps.Copy(removedIn, fromChangelogs)

	var lines []string
	for fact, minor := range removedIn {
		lines = append(lines, fmt.Sprintf("1.%d %s", minor, fact))
	}
	slices.Sort(lines)
	fmt.Printf("# Written by ./generate from the source of Kubernetes %s to %s. Do not edit.\n", releases[0], releases[len(releases)-1])
	fmt.Println(strings.Join(lines, "\n"))
}

// download gives the directory of each module of a release, by its last name.
func download(release string, minor int) map[string]string {
	dirs := map[string]string{}
	staged := fmt.Sprintf("v0.%d.0", minor)
	for name, version := range map[string]string{"kubernetes": release, "apiserver": staged, "component-base": staged, "client-go": staged} {
		command := exec.Command("go", "mod", "download", "-json", "k8s.io/"+name+"@"+version)
		command.Dir = os.TempDir() // Outside our module, whose go.sum must stay as it is.
		output, err := command.Output()
		if err != nil {
			log.Fatalf("download k8s.io/%s@%s: %v\n%s", name, version, err, output)
		}
		var module struct{ Dir string }
		check(json.Unmarshal(output, &module))
		dirs[name] = module.Dir
	}
	return dirs
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
