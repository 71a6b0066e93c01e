// Package controllers stands in for Hetzner's cloud controller manager, its volume
// driver and the cluster autoscaler. A stand-in runs only while a pod with its image does,
// and has only what that pod has: its arguments, environment, Secrets and the
// rights of its service account. Where the real program would exit, the pod
// crashes with the reason.
package controllers

import (
	"context"
	"encoding/json"
	"errors"
	"path"
	"slices"
	"strings"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"

	"github.com/talos-native/pulumi-talos-native/provider/sim/internal/kube"
)

// AgentPrefix starts the User-Agent of the stand-ins' requests to Hetzner.
const AgentPrefix = "talos-sim-"

const (
	tick         = 250 * time.Millisecond
	restartPause = 2 * time.Second
)

// World is what the stand-ins run in.
type World struct {
	Clusters func() []*kube.Session
	// ServerOf names a Node's server, which a pod learns from the metadata service.
	ServerOf func(node string) string
	// NodeRuns reports whether a server's machine is up.
	NodeRuns func(name string) bool
	// ReachesMetadata reports whether a Node has a working route to the metadata service.
	ReachesMetadata func(name string) bool
	// Endpoint is the fake API, which is the only one that they ever call.
	Endpoint string
	// Speed is how many times faster the autoscaler's clock runs.
	Speed float64
}

// A program starts as the real one does, and returns its main loop.
type program func(context.Context, *process) (loop func(context.Context), err error)

// programs go by the last part of the image's name.
var programs = map[string]program{
	"hcloud-cloud-controller-manager": startCloudController,
	"cluster-autoscaler":              startAutoscaler,
	driverProgram:                     startVolumeDriver,
}

var errPodDeleted = errors.New("the pod was deleted")

// post is a program's place in a cluster. Of several pods one leads.
type post struct {
	cluster *kube.Session
	program string
}

type incumbent struct {
	pod    types.UID
	cancel context.CancelCauseFunc
	done   chan struct{}
}

// Run starts and stops the stand-ins as their pods come and go, until ctx ends.
func (w World) Run(ctx context.Context) {
	var tasks sync.WaitGroup
	defer tasks.Wait()

	incumbents := map[post]incumbent{}
	for sleep(ctx, tick) {
		candidates, present := w.survey()

		for at, leader := range incumbents {
			if candidates[at][leader.pod] != nil {
				continue
			}
			if stillThere, clusterWorks := present[at.cluster]; clusterWorks && !stillThere[leader.pod] {
				leader.cancel(errPodDeleted)
			}
			leader.cancel(nil)
			<-leader.done
			delete(incumbents, at)
		}

		for at, pods := range candidates {
			for _, pod := range pods {
				if _, taken := incumbents[at]; taken {
					break
				}
				running, cancel := context.WithCancelCause(ctx)
				leader := incumbent{pod: pod.UID, cancel: cancel, done: make(chan struct{})}
				incumbents[at] = leader
				tasks.Go(func() {
					defer close(leader.done)
					w.keepRunning(running, at, pod)
				})
			}
		}
	}
}

// survey finds the pods that could run a program, and all that are not being deleted.
func (w World) survey() (candidates map[post]map[types.UID]*corev1.Pod, present map[*kube.Session]map[types.UID]bool) {
	candidates, present = map[post]map[types.UID]*corev1.Pod{}, map[*kube.Session]map[types.UID]bool{}

	for _, cluster := range w.Clusters() {
		present[cluster] = map[types.UID]bool{}
		for _, pod := range cluster.Pods() {
			present[cluster][pod.UID] = pod.DeletionTimestamp == nil

			name, _ := splitImage(pod.Spec.Containers[0].Image)
			if programs[name] == nil || pod.DeletionTimestamp != nil || pod.Status.Phase != corev1.PodRunning || !w.NodeRuns(w.ServerOf(pod.Spec.NodeName)) {
				continue
			}
			if name == driverProgram && !slices.Contains(pod.Spec.Containers[0].Args, "-controller") {
				continue
			}
			at := post{cluster, name}
			if candidates[at] == nil {
				candidates[at] = map[types.UID]*corev1.Pod{}
			}
			candidates[at][pod.UID] = pod
		}
	}
	return candidates, present
}

func (w World) keepRunning(ctx context.Context, at post, pod *corev1.Pod) {
	kubelet, err := at.cluster.ClientAs("")
	if err != nil {
		return
	}

	for ok := true; ok; ok = sleep(ctx, restartPause) {
		var loop func(context.Context)
		p, err := w.newProcess(ctx, at, pod, kubelet)
		if err == nil && at.program == "hcloud-cloud-controller-manager" && !w.ReachesMetadata(w.ServerOf(pod.Spec.NodeName)) {
			err = errors.New("the metadata service does not answer")
		}
		if err == nil {
			loop, err = programs[at.program](ctx, p)
		}
		if reportCrash(ctx, kubelet, pod, err) == nil && err == nil {
			loop(ctx)
		}
		if p != nil {
			p.transport.CloseIdleConnections()
		}
	}
}

// reportCrash tells the kubelet why the pod crashes, or with nil that it does not.
func reportCrash(ctx context.Context, client kubernetes.Interface, pod *corev1.Pod, cause error) error {
	var message *string
	if cause != nil {
		message = new(cause.Error())
	}
	patch, err := json.Marshal(map[string]any{"metadata": map[string]any{"annotations": map[string]*string{kube.CrashAnnotation: message}}})
	if err == nil {
		_, err = client.CoreV1().Pods(pod.Namespace).Patch(ctx, pod.Name, types.MergePatchType, patch, metav1.PatchOptions{})
	}
	return err
}

func splitImage(reference string) (name, tag string) {
	reference, _, _ = strings.Cut(reference, "@")
	name, tag, _ = strings.Cut(path.Base(reference), ":")
	return name, tag
}

// sleep returns false if ctx ends first.
func sleep(ctx context.Context, duration time.Duration) bool {
	select {
	case <-time.After(duration):
		return ctx.Err() == nil
	case <-ctx.Done():
		return false
	}
}
