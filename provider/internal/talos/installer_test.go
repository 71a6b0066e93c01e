package talos

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestTheLogTellsHowTheLastInstallerEnded(t *testing.T) {
	const (
		image   = "registry.example/installer:v1.14.1"
		applied = "[talos] apply config request: mode no_reboot\n"
		started = "[talos] starting upgrade: installer_image=" + image + ", disk=/dev/sda\n"
		other   = "[talos] starting upgrade: installer_image=" + image + "0, disk=/dev/sda\n"
		done    = "[talos] upgrade completed successfully: exit_code=0\n"
		failed  = "[talos] upgrade failed: exit_code=1\n"
		noise   = "machined OK [/machine.LifecycleService/Upgrade] stream\n"
		json    = `INFO starting upgrade {"service": "lifecycle", "installer_image": "` + image + `", "disk": "/dev/sda"}` + "\n"
	)
	for name, c := range map[string]struct {
		log  string
		want InstallOutcome
	}{
		"completed":                      {applied + started + noise + done + applied, Installed},
		"failed":                         {applied + started + failed, NotInstalled},
		"never asked":                    {applied + noise, NotInstalled},
		"cancelled before it could run":  {applied + started, NotInstalled},
		"completed, and then taken back": {started + done + other + done, NotInstalled},
		"failed, and then completed":     {started + failed + started + done, Installed},
		"only its end is left":           {noise + done, Installed},
		"nothing is left":                {noise, InstallForgotten},
		"completed on Talos 1.14":        {json + `INFO upgrade completed {"service": "lifecycle", "exit_code": 0}`, Installed},
		"failed on Talos 1.14":           {json + `WARN upgrade failed {"service": "lifecycle", "exit_code": 1}`, NotInstalled},
	} {
		require.Equal(t, c.want, outcomeIn(c.log, image), name)
	}
}

func TestTheConsoleTellsHowAFirstInstallIsGoing(t *testing.T) {
	const (
		starting    = "[talos] pulling image i: starting...\n"
		downloading = "[talos] pulling image i: downloading 2 layers (1 MiB/4 MiB) (25.00%)...\n"
		missing     = `failed to pull image "i": i: not found`
		limited     = `failed to pull image "i": unexpected status from HEAD request: 429 Too Many Requests`
		retrying    = "[talos] retrying error: "
	)
	for console, want := range map[string]installProgress{
		starting + downloading:                     {said: "pulling image i: downloading 2 layers (1 MiB/4 MiB) (25.00%)..."},
		retrying + missing + "\n" + starting:       {said: missing, failed: true, incurable: true},
		retrying + limited + "\n" + starting:       {said: limited, failed: true},
		retrying + missing + "\n" + downloading:    {said: "pulling image i: downloading 2 layers (1 MiB/4 MiB) (25.00%)..."},
		retrying + "no time server: not found":     {},
		"running Talos installer v1\ntoken: value": {said: "running Talos installer v1"},

		"Error: disk too small\nUsage:\n[talos] task install (1/1): failed: exit code 1": {said: "Error: disk too small", failed: true},
		"[talos] task install (1/1): failed: lstat /dev/sdz: no such file":               {said: "task install (1/1): failed: lstat /dev/sdz: no such file", failed: true},
	} {
		var progress installProgress
		for line := range strings.SplitSeq(console, "\n") {
			progress = progress.read(line)
		}
		require.Equal(t, want, progress, console)
	}
}
