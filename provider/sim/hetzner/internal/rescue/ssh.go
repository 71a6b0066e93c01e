// Package rescue is Hetzner's rescue system: a real SSH server before a real
// shell interpreter, whose programs and files are all imitations. Nothing that a
// client sends is executed, read or fetched on this machine.
package rescue

import (
	"bytes"
	"context"
	"crypto/ed25519"
	"errors"
	"io"
	"net"
	"slices"
	"sync"

	"golang.org/x/crypto/ssh"
)

// Image is a disk image of Talos.
type Image struct{ Version, Schematic, Platform, Arch string }

// Server is what the rescue system runs on.
type Server interface {
	// Reachable is false while a firewall drops SSH.
	Reachable() bool
	Internet() Internet
	// Overwrite replaces the disk's content. nil is anything that does not boot Talos.
	Overwrite(*Image)
	PowerOff()
	Reboot()
}

// System is one boot of the rescue system. Only root can log in.
type System struct {
	Server   Server
	Keys     []ssh.PublicKey
	Password string
	// Arch is "amd64" or "arm64".
	Arch string
}

var errDenied = errors.New("permission denied")

// Serve serves SSH until ctx ends. Each boot has a new host key.
func (s System) Serve(ctx context.Context, listener net.Listener) {
	var tasks sync.WaitGroup
	defer tasks.Wait()
	defer context.AfterFunc(ctx, func() { _ = listener.Close() })()

	config, files := s.config(), &files{content: map[string][]byte{}}
	for {
		conn, err := listener.Accept()
		if err != nil {
			return
		}
		tasks.Go(func() {
			defer conn.Close()
			defer context.AfterFunc(ctx, func() { _ = conn.Close() })()

			if !s.Server.Reachable() {
				_, _ = io.Copy(io.Discard, conn)
				return
			}
			s.serveConn(ctx, conn, config, files)
		})
	}
}

func (s System) config() *ssh.ServerConfig {
	admit := func(conn ssh.ConnMetadata, proven bool) (*ssh.Permissions, error) {
		if conn.User() != "root" || !proven {
			return nil, errDenied
		}
		return &ssh.Permissions{}, nil
	}
	config := &ssh.ServerConfig{
		PasswordCallback: func(conn ssh.ConnMetadata, password []byte) (*ssh.Permissions, error) {
			return admit(conn, string(password) == s.Password)
		},
		PublicKeyCallback: func(conn ssh.ConnMetadata, offered ssh.PublicKey) (*ssh.Permissions, error) {
			return admit(conn, slices.ContainsFunc(s.Keys, func(key ssh.PublicKey) bool { return bytes.Equal(key.Marshal(), offered.Marshal()) }))
		},
	}
	_, private, _ := ed25519.GenerateKey(nil)
	hostKey, _ := ssh.NewSignerFromKey(private) // neither can fail
	config.AddHostKey(hostKey)
	return config
}

func (s System) serveConn(ctx context.Context, conn net.Conn, config *ssh.ServerConfig, files *files) {
	_, channels, requests, err := ssh.NewServerConn(conn, config)
	if err != nil {
		return
	}
	go ssh.DiscardRequests(requests)

	var sessions sync.WaitGroup
	defer sessions.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()

	for offered := range channels {
		if offered.ChannelType() != "session" {
			_ = offered.Reject(ssh.Prohibited, "only sessions are served")
			continue
		}
		if channel, requests, err := offered.Accept(); err == nil {
			sessions.Go(func() { (&shell{System: s, files: files}).serveSession(ctx, channel, requests) })
		}
	}
}

func (sh *shell) serveSession(ctx context.Context, channel ssh.Channel, requests <-chan *ssh.Request) {
	defer channel.Close()

	for request := range requests {
		exec := struct{ Command string }{"bash"}
		runs := request.Type == "shell" || (request.Type == "exec" && ssh.Unmarshal(request.Payload, &exec) == nil)
		_ = request.Reply(runs || request.Type == "pty-req", nil)
		if !runs {
			continue
		}

		go ssh.DiscardRequests(requests)
		status := sh.run(ctx, []string{"-c", exec.Command}, streams{channel, channel, channel.Stderr()}, nil)
		_, _ = channel.SendRequest("exit-status", false, ssh.Marshal(struct{ Status uint32 }{uint32(status)}))
		return
	}
}
