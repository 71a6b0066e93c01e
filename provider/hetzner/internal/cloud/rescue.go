package cloud

import (
	"context"
	"crypto/ed25519"
	"errors"
	"fmt"
	"io"
	"net"
	"strings"
	"time"

	"golang.org/x/crypto/ssh"

	"github.com/talos-native/pulumi-talos-native/provider/internal/pause"
	"github.com/talos-native/pulumi-talos-native/provider/internal/status"
)

const (
	rescueBootPatience = 5 * time.Minute
	writePatience      = 20 * time.Minute
	handshakeTimeout   = 20 * time.Second
	writeRounds        = 3
)

// writeCommand streams a disk image onto the server's disk, from a URL or else from
// standard input. Discarding first keeps the snapshot small and clears an earlier try,
// and xz fails on a download that is cut or damaged.
func writeCommand(imageURL string) string {
	var source string
	if imageURL != "" {
		// A factory sends nothing while it builds an image, so a stall must last minutes.
		source = "curl -fsSL --connect-timeout 20 --speed-limit 1024 --speed-time 300 '" + strings.ReplaceAll(imageURL, "'", "%27") + "' | "
	}
	return "set -euo pipefail; blkdiscard -f /dev/sda; " + source + "xz -dc | dd of=/dev/sda bs=4M; sync"
}

// newKey makes an SSH key that lives only in memory, and its public line.
func newKey() (ssh.Signer, string, error) {
	_, private, err := ed25519.GenerateKey(nil)
	if err != nil {
		return nil, "", err
	}
	signer, err := ssh.NewSignerFromKey(private)
	if err != nil {
		return nil, "", err
	}
	return signer, strings.TrimSpace(string(ssh.MarshalAuthorizedKey(signer.PublicKey()))), nil
}

// writeDisk has the rescue system at a host write the image. What that cannot fetch is
// sent to it. It never gets a factory's password, since nothing proves who it is.
func (b builder) writeDisk(ctx context.Context, host string, key ssh.Signer, imageURL string) error {
	ways := []func(context.Context, *ssh.Client, string) error{fetchImage, b.sendImage}
	if b.image.Private {
		ways = ways[1:]
	}
	failures := make([]string, len(ways))
	for round := range writeRounds {
		if err := pause.For(ctx, time.Duration(round)*time.Second); err != nil {
			return err
		}
		for i, write := range ways {
			client, err := b.reach(ctx, host, key)
			if err != nil {
				return err
			}
			inTime, cancel := context.WithTimeoutCause(ctx, writePatience, fmt.Errorf("it did not finish in %s", writePatience))
			context.AfterFunc(inTime, func() { client.Close() })
			err = write(inTime, client, imageURL)
			ended := context.Cause(inTime)
			cancel()
			switch {
			case err == nil:
				return nil
			case ended != nil:
				return fmt.Errorf("write %s to the disk: %w", imageURL, ended)
			}
			failures[i] = err.Error()
			b.report.Show(status.Of("2 of 3: write the image", "it failed "+failures[i]))
		}
	}
	return fmt.Errorf("write %s to the disk: gave up after %d tries: %s", imageURL, writeRounds, strings.Join(failures, "; and "))
}

func fetchImage(_ context.Context, client *ssh.Client, imageURL string) error {
	if err := runCommand(client, writeCommand(imageURL), nil); err != nil {
		return fmt.Errorf("in the rescue system: %w", err)
	}
	return nil
}

func (b builder) sendImage(ctx context.Context, client *ssh.Client, imageURL string) error {
	image, err := b.image.Download(ctx, imageURL)
	if err != nil {
		return fmt.Errorf("from here: %w", err)
	}
	defer image.Close()
	if err := runCommand(client, writeCommand(""), image); err != nil {
		return fmt.Errorf("from here: %w; check the connection, then run `pulumi up` again", err)
	}
	return nil
}

// runCommand fails with the last words of the command.
func runCommand(client *ssh.Client, command string, input io.Reader) error {
	session, err := client.NewSession()
	if err != nil {
		return err
	}
	defer session.Close()
	session.Stdin = input
	output, err := session.CombinedOutput(command)
	if errors.As(err, new(*ssh.ExitError)) && len(output) > 0 {
		const most = 600
		return errors.New(strings.Join(strings.Fields(string(output[max(0, len(output)-most):])), " "))
	}
	return err
}

// reach waits for the rescue system at a host.
func (c *Client) reach(ctx context.Context, host string, key ssh.Signer) (client *ssh.Client, err error) {
	var refusal error
	err = until(ctx, rescueBootPatience, func() (bool, error) {
		client, refusal = c.logIn(ctx, net.JoinHostPort(host, "22"), key)
		return refusal == nil, nil
	})
	if err != nil {
		return nil, fmt.Errorf("reach the rescue system on port 22 of %s: %w: %v; allow SSH from here, or give snapshotId", host, err, refusal) //nolint:errorlint // A failed login is not for callers to retry.
	}
	return client, nil
}

func (c *Client) logIn(ctx context.Context, address string, key ssh.Signer) (*ssh.Client, error) {
	ctx, cancel := context.WithTimeout(ctx, handshakeTimeout)
	defer cancel()
	conn, err := c.dial(ctx, "tcp", address)
	if err != nil {
		return nil, err
	}
	defer context.AfterFunc(ctx, func() { conn.Close() })()
	// The rescue system makes its host key as it boots, and the API does not tell
	// it. No password, key or token goes over this connection.
	config := &ssh.ClientConfig{User: "root", Auth: []ssh.AuthMethod{ssh.PublicKeys(key)}, HostKeyCallback: ssh.InsecureIgnoreHostKey()}
	session, channels, requests, err := ssh.NewClientConn(conn, address, config)
	if err != nil {
		return nil, err
	}
	return ssh.NewClient(session, channels, requests), nil
}
