package kube

import (
	"context"
	"net/http"
	"slices"
	"strings"
	"sync"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"

	"github.com/talos-native/pulumi-talos-native/provider/sim/internal/process"
)

const byNode = "node"

// Session is a spell in which the API works. Callers start a new one after an
// outage, so that no cache or controller sits out a long back-off.
type Session struct {
	config      *rest.Config
	client      kubernetes.Interface
	nodes, pods cache.SharedIndexInformer

	mu      sync.Mutex
	signals map[string]chan struct{}
}

// RunSession runs the controller manager and the scheduler until ctx ends or
// the former crashes. It calls open once the session can be used.
func (s *Server) RunSession(ctx context.Context, open func(*Session)) error {
	session, err := newSession(s.RESTConfig())
	if err != nil {
		return err
	}

	var tasks sync.WaitGroup
	defer tasks.Wait()
	ctx, cancel := context.WithCancel(logr.NewContext(ctx, logr.Discard()))
	defer cancel()

	tasks.Go(func() { session.nodes.RunWithContext(ctx) })
	tasks.Go(func() { session.pods.RunWithContext(ctx) })
	tasks.Go(func() {
		if cache.WaitForCacheSync(ctx.Done(), session.nodes.HasSynced, session.pods.HasSynced) {
			open(session)
			session.schedule(ctx)
		}
	})
	return process.Run(ctx, s.path("kube-controller-manager.log"), s.options.ControllerManager, s.controllerManagerFlags()...)
}

func newSession(config *rest.Config) (*Session, error) {
	typed := rest.CopyConfig(config)
	typed.ContentType, typed.UserAgent = runtime.ContentTypeProtobuf, "kubelet"
	typed.Wrap(func(next http.RoundTripper) http.RoundTripper { return impersonator{next} })
	client, err := kubernetes.NewForConfig(typed)
	if err != nil {
		return nil, err
	}

	watch := func(resource string, example runtime.Object, indexers cache.Indexers) cache.SharedIndexInformer {
		source := cache.NewListWatchFromClient(client.CoreV1().RESTClient(), resource, metav1.NamespaceAll, fields.Everything())
		return cache.NewSharedIndexInformer(listThenWatch{source}, example, 0, indexers)
	}
	s := &Session{
		config: config, client: client, signals: map[string]chan struct{}{},
		nodes: watch("nodes", &corev1.Node{}, nil),
		pods: watch("pods", &corev1.Pod{}, cache.Indexers{byNode: func(pod any) ([]string, error) {
			return []string{pod.(*corev1.Pod).Spec.NodeName}, nil
		}}),
	}

	handler := cache.ResourceEventHandlerFuncs{
		AddFunc: s.announce, DeleteFunc: s.announce, UpdateFunc: func(_, object any) { s.announce(object) },
	}
	for _, informer := range []cache.SharedIndexInformer{s.nodes, s.pods} {
		if _, err := informer.AddEventHandler(handler); err != nil {
			return nil, err
		}
	}
	return s, nil
}

// listThenWatch opts out of streaming lists, which need the watch cache.
type listThenWatch struct{ *cache.ListWatch }

func (listThenWatch) IsWatchListSemanticsUnSupported() bool { return true }

// Changed signals changes to the Node of that name and to its pods. The empty
// name stands for the pods that have no Node yet.
func (s *Session) Changed(node string) <-chan struct{} { return s.signal(node) }

func (s *Session) signal(node string) chan struct{} {
	s.mu.Lock()
	defer s.mu.Unlock()

	if s.signals[node] == nil {
		s.signals[node] = make(chan struct{}, 1)
	}
	return s.signals[node]
}

func (s *Session) announce(object any) {
	wake := func(node string) {
		select {
		case s.signal(node) <- struct{}{}:
		default:
		}
	}

	switch object := object.(type) {
	case cache.DeletedFinalStateUnknown:
		s.announce(object.Obj)
	case *corev1.Pod:
		wake(object.Spec.NodeName)
		if object.DeletionTimestamp != nil { // its room is about to be free
			wake("")
		}
	case *corev1.Node:
		wake(object.Name)
		wake("")
	}
}

// CachedNodeNames works even after the session has ended.
func (s *Session) CachedNodeNames() []string { return s.nodes.GetStore().ListKeys() }

// NodeNames asks the API, and falls back on the cache.
func (s *Session) NodeNames(ctx context.Context) []string {
	list, err := s.client.CoreV1().Nodes().List(ctx, metav1.ListOptions{})
	if err != nil {
		return s.CachedNodeNames()
	}
	var names []string
	for _, node := range list.Items {
		names = append(names, node.Name)
	}
	return names
}

// Nodes returns shared objects from the cache, by name.
func (s *Session) Nodes() []*corev1.Node { return cached[*corev1.Node](s.nodes) }

// Pods returns shared objects from the cache, by name.
func (s *Session) Pods() []*corev1.Pod { return cached[*corev1.Pod](s.pods) }

func cached[T metav1.Object](informer cache.SharedIndexInformer) []T {
	var objects []T
	for _, object := range informer.GetStore().List() {
		objects = append(objects, object.(T))
	}
	slices.SortFunc(objects, func(a, b T) int { return strings.Compare(a.GetName(), b.GetName()) })
	return objects
}

// ClientAs has the rights of a user, or with no name an administrator's.
func (s *Session) ClientAs(user string) (kubernetes.Interface, error) {
	config := rest.CopyConfig(s.config)
	config.Impersonate.UserName = user
	return kubernetes.NewForConfig(config)
}

// cachedNode returns a shared object, or nil.
func (s *Session) cachedNode(name string) *corev1.Node {
	object, _, _ := s.nodes.GetStore().GetByKey(name)
	node, _ := object.(*corev1.Node)
	return node
}

// cachedPods returns shared objects.
func (s *Session) cachedPods(node string) []*corev1.Pod {
	objects, _ := s.pods.GetIndexer().ByIndex(byNode, node)
	pods := make([]*corev1.Pod, len(objects))
	for i, object := range objects {
		pods[i] = object.(*corev1.Pod)
	}
	return pods
}

type kubeletKey struct{}

// asKubelet makes requests with a kubelet's identity, so that the real
// NodeRestriction plugin judges them.
func asKubelet(ctx context.Context, node string) context.Context {
	return context.WithValue(ctx, kubeletKey{}, node)
}

type impersonator struct{ next http.RoundTripper }

func (i impersonator) RoundTrip(r *http.Request) (*http.Response, error) {
	if node, ok := r.Context().Value(kubeletKey{}).(string); ok {
		r = r.Clone(r.Context())
		r.Header.Set("Impersonate-User", "system:node:"+node)
		r.Header.Set("Impersonate-Group", "system:nodes")
	}
	return i.next.RoundTrip(r)
}
