package kube

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/kubectl/pkg/drain"

	"github.com/talos-native/pulumi-talos-native/provider/internal/pause"
	"github.com/talos-native/pulumi-talos-native/provider/internal/safely"
)

const (
	// The pause between the rounds of a drain grows from the first to the longest.
	firstRound, longestRound = 250 * time.Millisecond, 2 * time.Second
	// mostEvictions bounds the requests under way.
	mostEvictions = 8
	// mostNamed bounds the pods or volumes that a message names.
	mostNamed = 5
)

// Drain empties a Node that its caller has cordoned.
type Drain struct {
	Node    string
	Timeout time.Duration
	// NeedsScheduler holds the evictions back while kube-scheduler's lease has run out.
	NeedsScheduler bool
	// Client is asked before each round, since the API server may be another by then.
	Client func() (*Client, error)
	// Progress is told after each round what is still on the Node.
	Progress func(left string)
	Warn     func(message string)
}

// Run evicts pods until none is left and their volumes are detached, or the time
// is up. It then says what is left and why, or fails if it cannot tell. So the Node
// is known to be empty only if both results are zero; what follows otherwise is the
// caller's choice.
func (d Drain) Run(ctx context.Context) (left string, err error) {
	inTime, cancel := context.WithTimeout(ctx, d.Timeout)
	defer cancel()
	state := draining{Drain: d}
	// The last round begins once the time is up, and so runs under ctx.
	for wait := firstRound; ; wait = min(2*wait, longestRound) {
		last := inTime.Err() != nil
		if left, err = state.round(ctx, last); last || ctx.Err() != nil || left == "" && err == nil {
			return left, cmp.Or(ctx.Err(), err)
		}
		if err != nil {
			d.Progress("what is left on it cannot be listed (" + Explain(err) + ")")
		} else {
			d.Progress(left)
		}
		_ = pause.For(inTime, wait) // The next round notices the deadline.
	}
}

// draining is what a Drain has seen so far.
type draining struct {
	Drain
	// found holds the pods of the first round, and began is its time on the API server.
	// A pod that is made later gets past the cordon, and would come back after each
	// eviction. An older one that shows up later was scheduled before the cordon, which
	// does not stop its binding. Both times are whole seconds, and a tie counts as later.
	found map[string]bool
	began time.Time
	// emptySince is when the last of them was seen to be gone.
	emptySince time.Time
}

// round evicts once more, and says what is left.
func (d *draining) round(ctx context.Context, last bool) (string, error) {
	client, err := d.Client()
	if err != nil {
		return "", err
	}
	pods, err := d.podsLeft(ctx, client)
	if err != nil {
		return "", err
	}
	if len(pods) == 0 {
		d.emptySince = cmp.Or(d.emptySince, time.Now())
		return d.volumesLeft(ctx, client, last)
	}
	d.emptySince = time.Time{}
	if d.NeedsScheduler && slices.ContainsFunc(pods, func(pod corev1.Pod) bool { return pod.DeletionTimestamp == nil }) {
		if stopped, err := client.schedulerStopped(ctx); stopped != "" || err != nil {
			return stopped, err
		}
	}
	refusals, err := client.evict(ctx, pods)
	if err != nil {
		return "", err
	}
	var blockers []string
	for i, pod := range pods[:min(len(pods), mostNamed)] {
		blockers = append(blockers, fmt.Sprintf("pod %s/%s %s", pod.Namespace, pod.Name, client.whyStaying(ctx, pod, refusals[i])))
	}
	return some(blockers, len(pods)), nil
}

// podsLeft lists the pods that have to go, those that are not yet terminating first.
func (d *draining) podsLeft(ctx context.Context, client *Client) ([]corev1.Pod, error) {
	// The node is about to reboot or be wiped, so pods without a controller and
	// emptyDir data go as well. Budgets and grace periods hold.
	helper := &drain.Helper{
		Ctx: ctx, Client: client.api, Out: io.Discard, ErrOut: io.Discard,
		Force: true, IgnoreAllDaemonSets: true, DeleteEmptyDirData: true, ChunkSize: pageSize,
	}
	listed, errs := helper.GetPodsForDeletion(d.Node)
	if len(errs) > 0 {
		return nil, errors.Join(errs...)
	}
	identity := func(pod corev1.Pod) string { return pod.Namespace + "/" + pod.Name + "/" + string(pod.UID) }
	if d.found == nil {
		d.found, d.began = map[string]bool{}, client.serverNow()
		for _, pod := range listed.Pods() {
			d.found[identity(pod)] = true
		}
	}
	var running, terminating []corev1.Pod
	for _, pod := range listed.Pods() {
		switch {
		case !d.found[identity(pod)] && !pod.CreationTimestamp.Time.Before(d.began):
		case pod.DeletionTimestamp == nil:
			running = append(running, pod)
		default:
			terminating = append(terminating, pod)
		}
	}
	return append(running, terminating...), nil
}

// evict asks once for each pod that is not terminating, and gives each one's refusal.
func (c *Client) evict(ctx context.Context, pods []corev1.Pod) (refusals []error, err error) {
	refusals = make([]error, len(pods))
	group, ctx := safely.WithContext(ctx)
	group.SetLimit(mostEvictions)
	for i, pod := range pods {
		if pod.DeletionTimestamp != nil {
			continue
		}
		eviction := &policyv1.Eviction{
			ObjectMeta:    metav1.ObjectMeta{Namespace: pod.Namespace, Name: pod.Name},
			DeleteOptions: metav1.NewPreconditionDeleteOptions(string(pod.UID)),
		}
		group.Go(func() error {
			// The typed call would sit out each Retry-After, and hide the refusal meanwhile.
			err := c.api.CoreV1().RESTClient().Post().Namespace(pod.Namespace).Resource("pods").Name(pod.Name).SubResource("eviction").
				Body(eviction).MaxRetries(0).Do(ctx).Error()
			if refusal := new(apierrors.StatusError); errors.As(err, &refusal) {
				refusals[i] = UnlessGone(err)
				return nil
			}
			return err
		})
	}
	return refusals, group.Wait()
}

// whyStaying words the answer to a pod's eviction.
func (c *Client) whyStaying(ctx context.Context, pod corev1.Pod, refusal error) string {
	if refusal == nil {
		return "is still terminating"
	}
	if apierrors.HasStatusCause(refusal, policyv1.DisruptionBudgetCause) {
		// If the budgets cannot be listed, the refusal itself is shown.
		budgets, _ := c.Budgets(ctx, pod.Namespace)
		for _, budget := range budgets {
			selector, err := metav1.LabelSelectorAsSelector(budget.Spec.Selector)
			if err == nil && selector.Matches(labels.Set(pod.Labels)) {
				return fmt.Sprintf("is held by the disruption budget %s/%s (%d healthy, %d needed)",
					budget.Namespace, budget.Name, budget.Status.CurrentHealthy, budget.Status.DesiredHealthy)
			}
		}
	}
	return "was refused eviction (" + strings.TrimSuffix(Explain(refusal), ".") + ")"
}

// schedulerStopped says so if kube-scheduler has let its lease go. A scheduler's pod
// can show Ready long after its process ended, and its lease cannot. One that runs
// without leader election has no lease, or leaves an old one behind.
func (c *Client) schedulerStopped(ctx context.Context) (string, error) {
	lease, err := c.api.CoordinationV1().Leases(metav1.NamespaceSystem).Get(ctx, "kube-scheduler", metav1.GetOptions{})
	if err != nil {
		return "", UnlessGone(err)
	}
	held := lease.Spec.HolderIdentity != nil && *lease.Spec.HolderIdentity != "" && lease.Spec.RenewTime != nil
	if held && fresh(lease, c.serverNow()) {
		return "", nil
	}
	schedulers, err := c.Schedulers(ctx)
	if err != nil || slices.ContainsFunc(schedulers, needsNoLease) {
		return "", err
	}
	return "no scheduler holds the lease kube-system/kube-scheduler, so an evicted pod would stay Pending", nil
}

// Schedulers lists the pods of Talos's scheduler, ready or not.
func (c *Client) Schedulers(ctx context.Context) ([]corev1.Pod, error) {
	return c.Pods(ctx, metav1.NamespaceSystem, metav1.ListOptions{LabelSelector: "k8s-app=kube-scheduler"})
}

// needsNoLease reports whether a scheduler is ready, and works without the usual lease.
func needsNoLease(pod corev1.Pod) bool {
	for _, container := range pod.Spec.Containers {
		for _, arg := range slices.Concat(container.Command, container.Args) {
			switch flag, value, _ := strings.Cut(arg, "="); {
			case flag == "--leader-elect" && strings.EqualFold(value, "false"),
				flag == "--leader-elect-resource-name" && value != "kube-scheduler",
				flag == "--leader-elect-resource-namespace" && value != metav1.NamespaceSystem:
				return podReady(&pod)
			}
		}
	}
	return false
}

// some joins the first few of a number of findings.
func some(findings []string, total int) string {
	if findings = findings[:min(len(findings), mostNamed)]; total > len(findings) {
		return fmt.Sprintf("%s; and %d more", strings.Join(findings, "; "), total-len(findings))
	}
	return strings.Join(findings, "; ")
}
