package hetzner_test

import (
	"crypto/ed25519"
	"crypto/sha256"
	"errors"
	"fmt"
	"net"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/hetznercloud/hcloud-go/v2/hcloud"
	"github.com/stretchr/testify/require"
	"golang.org/x/crypto/ssh"
	"golang.org/x/net/proxy"

	"github.com/talos-native/pulumi-talos-native/provider/sim/hetzner"
)

var (
	schematic = fmt.Sprintf("%x", sha256.Sum256([]byte("a schematic")))
	armImage  = "https://factory.talos.dev/image/" + schematic + "/v1.12.6/hcloud-arm64.raw"
)

// dial goes through the simulator's proxy.
func (p project) dial(target string) (net.Conn, error) {
	address, _ := url.Parse(p.Sim.SOCKSProxyURL())
	dialer, err := proxy.FromURL(address, proxy.Direct)
	require.NoError(p.t, err)
	return dialer.Dial("tcp", target)
}

func newSigner(t *testing.T) ssh.Signer {
	_, private, _ := ed25519.GenerateKey(nil)
	signer, err := ssh.NewSignerFromKey(private)
	require.NoError(t, err)
	return signer
}

func (p project) logIn(server *hcloud.Server, user string, key ssh.Signer) (*ssh.Client, error) {
	conn, err := p.dial(server.PublicNet.IPv4.IP.String() + ":22")
	if err != nil {
		return nil, err
	}
	p.t.Cleanup(func() { _ = conn.Close() })

	client, channels, requests, err := ssh.NewClientConn(conn, "", &ssh.ClientConfig{
		User: user, Auth: []ssh.AuthMethod{ssh.PublicKeys(key)}, HostKeyCallback: ssh.InsecureIgnoreHostKey(),
	})
	if err != nil {
		return nil, err
	}
	return ssh.NewClient(client, channels, requests), nil
}

// rescued is an Arm server in the rescue system.
type rescued struct {
	project

	server *hcloud.Server
	key    ssh.Signer
}

func (p project) rescue() rescued {
	r := rescued{project: p, key: newSigner(p.t)}
	key := got(p.api.SSHKey.Create(p.ctx, hcloud.SSHKeyCreateOpts{Name: "key", PublicKey: string(ssh.MarshalAuthorizedKey(r.key.PublicKey()))}))
	r.server = p.AddServer(hcloud.ServerCreateOpts{Name: "builder", ServerType: &hcloud.ServerType{Name: "cax11"}, StartAfterCreate: new(false)})

	p.Await(got(p.api.Server.EnableRescue(p.ctx, r.server, hcloud.ServerEnableRescueOpts{Type: "linux64", SSHKeys: []*hcloud.SSHKey{key}})).Action)
	p.done(p.api.Server.Poweron(p.ctx, r.server))
	return r
}

func (r rescued) run(command, input string) (output string, status int) {
	client, err := r.logIn(r.server, "root", r.key)
	require.NoError(r.t, err)
	defer client.Close()
	session, err := client.NewSession()
	require.NoError(r.t, err)

	session.Stdin = strings.NewReader(input)
	text, err := session.CombinedOutput(command)
	if exit, ok := errors.AsType[*ssh.ExitError](err); ok {
		return string(text), exit.ExitStatus()
	}
	require.NoError(r.t, err)
	return string(text), 0
}

func (r rescued) snapshot() int64 {
	created := got(r.api.Server.CreateImage(r.ctx, r.server, &hcloud.ServerCreateImageOpts{Type: "snapshot"}))
	r.Await(created.Action)
	return created.Image.ID
}

func TestTheRescueSystemWritesAnImageAsAShellWould(t *testing.T) {
	r := newProject(t).rescue()
	onOwnFactory := strings.Replace(armImage, "https://factory.talos.dev", r.Sim.ImageFactoryURL(), 1)

	for _, c := range []struct {
		command, input string
		status         int
		boots          bool
	}{
		{command: "set -euo pipefail; curl -fsSL 'URL.xz' | xz -dc | dd of=/dev/sda bs=4M && sync", boots: true},
		{command: `bash -c 'set -o pipefail && wget --no-verbose -O - "URL.zst" | zstd -cd > /dev/sda'`, boots: true},
		{command: "cd /tmp; u=URL.xz; wget -q -O t.raw.xz $u && xz -d t.raw.xz && dd if=t.raw of=/dev/sda", boots: true},
		{command: "bash -s", input: "set -e\ncurl -L URL -o /dev/sda\n", boots: true},

		{command: "curl -fsSL URL.xz | dd of=/dev/sda"},
		{command: "curl -fsSL URL.xz | xzcat | dd of=/dev/vda"},
		{command: "curl -fsSL URL.xz | xzcat | dd of=/dev/sda count=1"},
		{command: "curl -fsSL URL.xz | gunzip | dd of=/dev/sda"},
		{command: "set -o pipefail; curl -fsSL URL.xz | gunzip | dd of=/dev/sda", status: 1},
		{command: "curl -fsS URL.xz | xz -d > /dev/sda", status: 1},
		{command: "curl -fsSL URL.iso -o /dev/sda", status: 22},
		{command: "curl -fsSL " + onOwnFactory + " -o /dev/sda", status: 22},
		{command: "curl --no-such-option URL", status: 2},
		{command: "sh -c 'set -o pipefail; curl -L URL -o /dev/sda'", status: 2},
		{command: "curl -L 'URL -o /dev/sda", status: 2},
		{command: "while true; do sleep 1; done", status: 1},
		{command: "packer build", status: 127},
	} {
		_, status := r.run("blkdiscard -f /dev/sda", "")
		require.Zero(t, status)

		output, status := r.run(strings.ReplaceAll(c.command, "URL", armImage), strings.ReplaceAll(c.input, "URL", armImage))
		require.Equal(t, c.status, status, "%s\n%s", c.command, output)

		content, boots := r.SnapshotContent(r.snapshot())
		require.Equal(t, c.boots, boots, "%s\n%s", c.command, output)
		if boots {
			require.Equal(t, hetzner.Snapshot{TalosVersion: "v1.12.6", Schematic: schematic, Arch: "arm64", Labels: map[string]string{}}, content)
		}
	}

	r.FailDownloads("connection reset")
	output, status := r.run("set -o pipefail; curl -fsSL "+armImage+".xz | xz -dc | dd of=/dev/sda", "")
	require.NotZero(t, status)
	require.Contains(t, output, "connection reset")
	_, boots := r.SnapshotContent(r.snapshot())
	require.False(t, boots)
}

func TestTheRescueSystemHasFilesOfItsOwn(t *testing.T) {
	r, dir := newProject(t).rescue(), t.TempDir()
	existing, written := filepath.Join(dir, "existing"), filepath.Join(dir, "written")
	require.NoError(t, os.WriteFile(existing, []byte("on the host"), 0o600))

	output, _ := r.run(fmt.Sprintf("cat %s; rm %[1]s; echo rescue > %s; cat %[2]s", existing, written), "")
	require.Contains(t, output, "no such file")
	require.Contains(t, output, "rescue\n")
	require.FileExists(t, existing)
	require.NoFileExists(t, written)
}

func TestTheRescueSystemAdmitsOnlyRootWithItsKeyAndLastsOneBoot(t *testing.T) {
	r := newProject(t).rescue()

	_, err := r.logIn(r.server, "root", newSigner(t))
	require.ErrorContains(t, err, "unable to authenticate")
	_, err = r.logIn(r.server, "admin", r.key)
	require.ErrorContains(t, err, "unable to authenticate")

	r.run("shutdown now", "")
	r.Sim.WaitFor("the server to be off", func() bool { return r.Server("builder").Status == hcloud.ServerStatusOff })
	r.done(r.api.Server.Poweron(r.ctx, r.server))
	_, err = r.logIn(r.server, "root", r.key)
	require.ErrorContains(t, err, "connection refused")
}
