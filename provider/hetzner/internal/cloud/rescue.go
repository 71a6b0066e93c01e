package cloud

import (
	"context"
	"crypto/ed25519"
	"errors"
	"fmt"
	"net"
	"strings"
	"time"

	"golang.org/x/crypto/ssh"
)

const (
	rescueBootPatience = 5 * time.Minute
	writePatience      = 20 * time.Minute
	handshakeTimeout   = 20 * time.Second
)

// writeCommand streams a disk image onto the server's disk. Discarding first
// keeps the snapshot small, and xz fails on a download that is cut or damaged.
func writeCommand(imageURL string) string {
	quoted := "'" + strings.ReplaceAll(imageURL, "'", "%27") + "'"
	return "set -euo pipefail; blkdiscard -f /dev/sda; curl -fsSL " + quoted + " | xz -dc | dd of=/dev/sda bs=4M; sync"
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

// writeDisk waits for the rescue system at a host, and has it write the image.
func (c *Client) writeDisk(ctx context.Context, host string, key ssh.Signer, imageURL string) error {
	var client *ssh.Client
	var refusal error
	err := until(ctx, rescueBootPatience, func() (bool, error) {
		client, refusal = c.logIn(ctx, net.JoinHostPort(host, "22"), key)
		return refusal == nil, nil
	})
	if err != nil {
		return fmt.Errorf("reach the rescue system on port 22 of %s: %w: %v; allow SSH from here, or give snapshotId", host, err, refusal) //nolint:errorlint // A failed login is not for callers to retry.
	}
	defer client.Close()
	ctx, cancel := context.WithTimeoutCause(ctx, writePatience, fmt.Errorf("it did not finish in %s", writePatience))
	defer cancel()
	defer context.AfterFunc(ctx, func() { client.Close() })()

	var output []byte
	session, err := client.NewSession()
	if err == nil {
		output, err = session.CombinedOutput(writeCommand(imageURL))
	}
	var exit *ssh.ExitError
	switch {
	case err == nil:
		return nil
	case errors.As(err, &exit):
		const most = 600
		said := strings.Join(strings.Fields(string(output[max(0, len(output)-most):])), " ")
		return fmt.Errorf("write %s to the disk: %s; check that the Image Factory has this talosVersion and schematic", imageURL, said)
	case ctx.Err() != nil:
		err = context.Cause(ctx)
	}
	return fmt.Errorf("write %s to the disk: %w", imageURL, err)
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
	// it. Nothing secret goes over this connection.
	config := &ssh.ClientConfig{User: "root", Auth: []ssh.AuthMethod{ssh.PublicKeys(key)}, HostKeyCallback: ssh.InsecureIgnoreHostKey()}
	session, channels, requests, err := ssh.NewClientConn(conn, address, config)
	if err != nil {
		return nil, err
	}
	return ssh.NewClient(session, channels, requests), nil
}
