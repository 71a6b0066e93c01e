package reconcile

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/talos-native/pulumi-talos-native/provider/internal/backup"
	"github.com/talos-native/pulumi-talos-native/provider/internal/cluster"
	"github.com/talos-native/pulumi-talos-native/provider/internal/deadline"
	"github.com/talos-native/pulumi-talos-native/provider/internal/observe"
	"github.com/talos-native/pulumi-talos-native/provider/internal/pause"
	"github.com/talos-native/pulumi-talos-native/provider/internal/pki"
	"github.com/talos-native/pulumi-talos-native/provider/internal/status"
	"github.com/talos-native/pulumi-talos-native/provider/internal/talos"
)

// SnapshotRequest asks for a snapshot of a cluster for which there is only a talosconfig.
type SnapshotRequest struct {
	Talosconfig pki.Talosconfig
	Target      backup.Target
	// Name begins the file's name.
	Name string
	// Timeout bounds the search for a member, and each stall of the transfer.
	Timeout time.Duration
}

// TakenSnapshot is a snapshot that was stored.
type TakenSnapshot struct {
	backup.Saved
	From cluster.Address
	// Copied is set if no member had a quorum, and a database was copied.
	Copied bool
}

// TakeSnapshot saves a snapshot from the first of the talosconfig's endpoints
// that is a healthy voter. If none is, even at a second look, it copies the
// database of the first that has one.
func TakeSnapshot(ctx context.Context, env Env, request SnapshotRequest) (TakenSnapshot, error) {
	connector, err := talos.NewConnector(env.Dial, request.Talosconfig.Client)
	if err != nil {
		return TakenSnapshot{}, err
	}
	store := backup.Store{Dial: env.Dial, Stall: max(request.Timeout, observe.ProbeDeadline)}
	began, journal := time.Now(), newJournal(env.Report)
	journal.show(status.Of("take a snapshot of etcd", ""))
	for copying := false; ; {
		var problems []string
		hopeless, quorate := true, false
		for _, address := range request.Talosconfig.Endpoints {
			taken, voting, err := takeFrom(ctx, connector, store, request, address, copying)
			if ofMember := new(backup.SourceError); !errors.As(err, &ofMember) {
				return taken, err
			}
			rejected, foreign := new(talos.RejectedError), new(talos.ForeignError)
			hopeless, quorate = hopeless && (errors.As(err, &rejected) || errors.As(err, &foreign)), quorate || voting
			problems = append(problems, fmt.Sprintf("%s: %s", address, talos.Explain(errors.Unwrap(err))))
		}
		waited := time.Since(began)
		if hopeless || waited >= request.Timeout && (copying || quorate) {
			return TakenSnapshot{}, errors.New(paragraphs(section("no control plane gave a snapshot of etcd, so nothing was written:", problems),
				"The talosconfig's endpoints must be control planes. A snapshot needs the role os:etcd:backup, os:operator or os:admin, and a copy without quorum os:admin."))
		}
		// A file that etcd is writing to cannot be copied whole, so an election is waited out.
		copying = !quorate && waited >= min(deadline.SecondLook, request.Timeout)
		const wait = "wait for a healthy etcd member"
		journal.show(status.Line{Step: wait, Text: withTime(wait+": "+problems[0], began)})
		if err := pause.For(ctx, time.Second); err != nil {
			return TakenSnapshot{}, fmt.Errorf("interrupted: %w", err)
		}
	}
}

// takeFrom gives whatever is wrong with the machine as a *backup.SourceError.
func takeFrom(ctx context.Context, connector *talos.Connector, store backup.Store, request SnapshotRequest, address cluster.Address, mayCopy bool) (taken TakenSnapshot, voting bool, err error) {
	dialling, cancel := context.WithTimeout(ctx, observe.ProbeDeadline)
	defer cancel()
	client, err := connector.Connect(dialling, address)
	if err != nil {
		return taken, false, &backup.SourceError{Err: err}
	}
	defer client.Close()

	source := backup.Source{Cluster: request.Name, Kind: backup.Snapshot, Open: client.Snapshot}
	view, err := client.Member(ctx)
	switch rejected := new(talos.RejectedError); {
	case view.Voting():
	case mayCopy && !errors.As(err, &rejected):
		source.Kind, source.Open = backup.Database, client.Database
	case err != nil:
		return taken, false, &backup.SourceError{Err: err}
	default:
		return taken, false, &backup.SourceError{Err: errors.New("its etcd is not on the member list")}
	}
	saved, err := store.Save(ctx, request.Target, source)
	return TakenSnapshot{Saved: saved, From: address, Copied: !view.Voting()}, view.Voting(), err
}
