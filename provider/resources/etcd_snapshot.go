package resources

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/pulumi/pulumi-go-provider/infer"

	"github.com/talos-native/pulumi-talos-native/provider/internal/backup"
	"github.com/talos-native/pulumi-talos-native/provider/internal/cluster"
	"github.com/talos-native/pulumi-talos-native/provider/internal/inferx"
	"github.com/talos-native/pulumi-talos-native/provider/internal/pki"
	"github.com/talos-native/pulumi-talos-native/provider/internal/reconcile"
)

// EtcdSnapshot is the resource that backs etcd up.
func EtcdSnapshot() infer.InferredResource {
	return inferx.Resource[EtcdSnapshotArgs, EtcdSnapshotState](inferx.Meta{
		Token: "index:EtcdSnapshot",
		Description: "A verified snapshot of a Talos cluster's etcd, in a folder or an S3 bucket. It comes from a healthy member; without quorum, a survivor's database is copied. " +
			"Each snapshot is a new file, and deleting the resource keeps them all.",
	}, snapshotResource{})
}

// EtcdSnapshotArgs are the inputs of EtcdSnapshot.
type EtcdSnapshotArgs struct {
	Talosconfig   string   `pulumi:"talosconfig" provider:"secret"`
	To            string   `pulumi:"to"`
	AgeRecipients []string `pulumi:"ageRecipients,optional"`
	Triggers      []any    `pulumi:"triggers,optional"`
	Timeout       *string  `pulumi:"timeout,optional"`
}

// Annotate describes the inputs.
func (e *EtcdSnapshotArgs) Annotate(a infer.Annotator) {
	a.Describe(&e.Talosconfig, "A talosconfig whose endpoints are the control planes. The role `os:etcd:backup` is enough, but a copy without quorum needs `os:admin`. Required. "+
		"Changing it takes a new snapshot only if it is for another cluster.")
	a.Describe(&e.To, describeBackupFolder+" Changing it takes a new snapshot.")
	a.Describe(&e.AgeRecipients, describeAgeRecipients+" Changing them takes a new snapshot.")
	a.Describe(&e.Triggers, "Any values, such as a date or a `Cluster`'s `revision`. Defaults to none. Changing them takes a new snapshot.")
	a.Describe(&e.Timeout, "How long to wait for a member, or for a transfer that has stalled. Defaults to `5m`. Changing it takes no snapshot.")
	a.SetDefault(&e.Timeout, "5m")
}

// EtcdSnapshotState are the outputs of EtcdSnapshot.
type EtcdSnapshotState struct {
	URL     string  `pulumi:"url"`
	SHA256  string  `pulumi:"sha256"`
	Size    float64 `pulumi:"size"`
	TakenAt string  `pulumi:"takenAt"`
}

// Annotate describes the outputs.
func (e *EtcdSnapshotState) Annotate(a infer.Annotator) {
	a.Describe(&e.URL, "The URL of the latest snapshot, as a `Cluster`'s `restore.from` takes it.")
	a.Describe(&e.SHA256, "The SHA-256 of the stored file, in hexadecimal.")
	a.Describe(&e.Size, "The size of the stored file, in bytes.")
	a.Describe(&e.TakenAt, "When the snapshot was taken, in RFC 3339 form.")
}

type (
	snapshotRequest  = inferx.Request[EtcdSnapshotState]
	snapshotResponse = inferx.Response[EtcdSnapshotState]
	snapshotResource struct {
		inferx.StateOnly[EtcdSnapshotState]
	}
)

// snapshotOrder is what the inputs of EtcdSnapshot mean. Only a change of an
// exported field asks for another snapshot.
type snapshotOrder struct {
	cluster.Backup
	CA       []byte
	Triggers []any

	talosconfig pki.Talosconfig
	timeout     time.Duration
}

func readSnapshotOrder(in inferx.Input) snapshotOrder {
	order := snapshotOrder{
		Backup:      *readBackup(in),
		talosconfig: inferx.Parse(in.Get("talosconfig"), pki.ParseTalosconfig),
		timeout:     cmp.Or(inferx.Parse(in.Get("timeout"), parseDuration), 5*time.Minute),
	}
	if order.CA = order.talosconfig.Client.CA; order.CA != nil && len(order.talosconfig.Endpoints) == 0 {
		in.Get("talosconfig").Failf("it has no endpoints; set them to the control planes, as `talosctl config endpoint` does")
	}
	for _, trigger := range in.Get("triggers").Items() {
		order.Triggers = append(order.Triggers, trigger.Plain())
	}
	return order
}

func (snapshotResource) Check(_ context.Context, in inferx.Input) { readSnapshotOrder(in) }

func (snapshotResource) Diff(_ context.Context, req snapshotRequest) bool {
	return digestOf(readSnapshotOrder(req.OldInputs)) != digestOf(readSnapshotOrder(req.Inputs))
}

func (r snapshotResource) Create(ctx context.Context, req snapshotRequest) (snapshotResponse, error) {
	return r.Update(ctx, req)
}

func (snapshotResource) Update(ctx context.Context, req snapshotRequest) (response snapshotResponse, err error) {
	if req.Inputs.Get("to").HasSecret() {
		response.Secret = []string{"url"}
	}
	if req.Preview {
		return response, nil
	}
	order := readSnapshotOrder(req.Inputs)
	target, err := backup.ParseTarget(order.To, order.AgeRecipients)
	if err != nil {
		return response, err
	}
	taken, err := reconcile.TakeSnapshot(ctx, envOf(ctx), reconcile.SnapshotRequest{Talosconfig: order.talosconfig, Target: target, Name: req.Name, Timeout: order.timeout})
	if err != nil {
		return response, err
	}
	if taken.Copied {
		inferx.Log(ctx).Warn(fmt.Sprintf("etcd has no quorum, so this is a copy of the database at %s. It may lack the cluster's last writes.", taken.From))
	}
	response.State = EtcdSnapshotState{URL: taken.URL, SHA256: taken.SHA256, Size: float64(taken.Size), TakenAt: taken.Time.Format(time.RFC3339)}
	return response, nil
}
