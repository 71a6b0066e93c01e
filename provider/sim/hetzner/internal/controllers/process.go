package controllers

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"path"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/hetznercloud/hcloud-go/v2/hcloud"
	authorizationv1 "k8s.io/api/authorization/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/version"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/util/retry"

	"github.com/talos-native/pulumi-talos-native/provider/sim/internal/kube"
)

const publicEndpoint = "https://api.hetzner.cloud/v1"

// process is one start of a container.
type process struct {
	World

	pod   *corev1.Pod
	tag   string
	args  []string
	env   map[string]string
	files map[string]string

	// cluster is for reading Nodes and pods, once may has allowed that.
	cluster   *kube.Session
	client    kubernetes.Interface
	cloud     *hcloud.Client
	transport *http.Transport
}

func (w World) newProcess(ctx context.Context, at post, pod *corev1.Pod, kubelet kubernetes.Interface) (*process, error) {
	container, account := pod.Spec.Containers[0], cmp.Or(pod.Spec.ServiceAccountName, "default")
	p := &process{World: w, pod: pod, cluster: at.cluster, transport: &http.Transport{}}
	_, p.tag = splitImage(container.Image)
	p.args = slices.Concat(container.Command[min(1, len(container.Command)):], container.Args)

	if _, err := kubelet.CoreV1().ServiceAccounts(pod.Namespace).Get(ctx, account, metav1.GetOptions{}); err != nil {
		return nil, err
	}
	var (
		from                    = sources{kubelet, pod.Namespace}
		envErr, filesErr, asErr error
	)
	p.env, envErr = from.environment(ctx, container)
	p.files, filesErr = from.mounts(ctx, container, pod.Spec.Volumes)
	p.client, asErr = at.cluster.ClientAs("system:serviceaccount:" + pod.Namespace + ":" + account)
	if err := cmp.Or(envErr, filesErr, asErr); err != nil {
		return nil, err
	}

	if p.env["HCLOUD_TOKEN"] == "" {
		return nil, errors.New("HCLOUD_TOKEN is not set")
	}
	if endpoint := strings.TrimRight(cmp.Or(p.env["HCLOUD_ENDPOINT"], publicEndpoint), "/"); endpoint != publicEndpoint && endpoint != w.Endpoint {
		return nil, fmt.Errorf("HCLOUD_ENDPOINT: the simulator has no route to %s", endpoint)
	}
	p.cloud = hcloud.NewClient(
		hcloud.WithEndpoint(w.Endpoint), hcloud.WithToken(p.env["HCLOUD_TOKEN"]), hcloud.WithApplication(AgentPrefix+at.program, ""),
		hcloud.WithHTTPClient(&http.Client{Transport: p.transport, Timeout: time.Minute}),
		hcloud.WithPollOpts(hcloud.PollOpts{BackoffFunc: hcloud.ConstantBackoff(tick)}),
	)
	return p, nil
}

// atLeast compares the image's tag. One that is no version counts as the newest.
func (p *process) atLeast(release string) bool {
	own, err := version.ParseGeneric(p.tag)
	return err != nil || own.AtLeast(version.MustParseGeneric(release))
}

func (p *process) envBool(name string, fallback bool) (bool, error) {
	value, err := strconv.ParseBool(cmp.Or(p.env[name], strconv.FormatBool(fallback)))
	if err != nil {
		return false, fmt.Errorf("failed to parse %s: %w", name, err)
	}
	return value, nil
}

// may asks the real authorizer. Verbs and resources are lists with spaces; a
// resource is written as for kubectl, such as "jobs.batch" or "nodes/status".
func (p *process) may(ctx context.Context, verbs, resources string) error {
	for resource := range strings.FieldsSeq(resources) {
		for verb := range strings.FieldsSeq(verbs) {
			name, group, _ := strings.Cut(resource, ".")
			name, subresource, _ := strings.Cut(name, "/")
			review, err := p.client.AuthorizationV1().SelfSubjectAccessReviews().Create(ctx, &authorizationv1.SelfSubjectAccessReview{
				Spec: authorizationv1.SelfSubjectAccessReviewSpec{
					ResourceAttributes: &authorizationv1.ResourceAttributes{Verb: verb, Resource: name, Subresource: subresource, Group: group},
				},
			}, metav1.CreateOptions{})
			if err != nil {
				return err
			}
			if !review.Status.Allowed {
				return fmt.Errorf("%s is forbidden: the service account cannot %s them", resource, verb)
			}
		}
	}
	return nil
}

func (p *process) editNode(ctx context.Context, name string, change func(*corev1.Node)) error {
	return retry.RetryOnConflict(retry.DefaultRetry, func() error {
		node, err := p.client.CoreV1().Nodes().Get(ctx, name, metav1.GetOptions{})
		if err == nil {
			change(node)
			_, err = p.client.CoreV1().Nodes().Update(ctx, node, metav1.UpdateOptions{})
		}
		return err
	})
}

// sources are the Secrets and ConfigMaps that a kubelet gives to a container.
type sources struct {
	client    kubernetes.Interface
	namespace string
}

// read takes the name of a Secret, or else of a ConfigMap.
func (s sources) read(ctx context.Context, secret, configMap string, optional *bool) (data map[string]string, err error) {
	data = map[string]string{}
	if secret != "" {
		var found *corev1.Secret
		if found, err = s.client.CoreV1().Secrets(s.namespace).Get(ctx, secret, metav1.GetOptions{}); err == nil {
			for key, value := range found.Data {
				data[key] = string(value)
			}
		}
	} else {
		var found *corev1.ConfigMap
		if found, err = s.client.CoreV1().ConfigMaps(s.namespace).Get(ctx, configMap, metav1.GetOptions{}); err == nil {
			maps.Copy(data, found.Data)
		}
	}
	if optional != nil && *optional {
		return data, nil
	}
	return data, err
}

func (s sources) key(ctx context.Context, secret, configMap, key string, optional *bool) (string, error) {
	data, err := s.read(ctx, secret, configMap, optional)
	value, ok := data[key]
	if err == nil && !ok && (optional == nil || !*optional) {
		err = fmt.Errorf("couldn't find key %s in %s/%s", key, s.namespace, secret+configMap)
	}
	return value, err
}

func (s sources) environment(ctx context.Context, container corev1.Container) (env map[string]string, err error) {
	env = map[string]string{}
	for _, source := range container.EnvFrom {
		var data map[string]string
		if ref := source.SecretRef; ref != nil {
			data, err = s.read(ctx, ref.Name, "", ref.Optional)
		} else if ref := source.ConfigMapRef; ref != nil {
			data, err = s.read(ctx, "", ref.Name, ref.Optional)
		}
		if err != nil {
			return nil, err
		}
		for key, value := range data {
			env[source.Prefix+key] = value
		}
	}

	for _, variable := range container.Env {
		switch from := variable.ValueFrom; {
		case from == nil:
			env[variable.Name] = variable.Value
		case from.SecretKeyRef != nil:
			env[variable.Name], err = s.key(ctx, from.SecretKeyRef.Name, "", from.SecretKeyRef.Key, from.SecretKeyRef.Optional)
		case from.ConfigMapKeyRef != nil:
			env[variable.Name], err = s.key(ctx, "", from.ConfigMapKeyRef.Name, from.ConfigMapKeyRef.Key, from.ConfigMapKeyRef.Optional)
		}
		if err != nil {
			return nil, err
		}
	}
	return env, nil
}

// mounts returns the container's files, by path.
func (s sources) mounts(ctx context.Context, container corev1.Container, volumes []corev1.Volume) (map[string]string, error) {
	files := map[string]string{}
	for _, mount := range container.VolumeMounts {
		var (
			data  map[string]string
			items []corev1.KeyToPath
			err   error
		)
		switch volume := volumes[slices.IndexFunc(volumes, func(v corev1.Volume) bool { return v.Name == mount.Name })]; {
		case volume.Secret != nil:
			items = volume.Secret.Items
			data, err = s.read(ctx, volume.Secret.SecretName, "", volume.Secret.Optional)
		case volume.ConfigMap != nil:
			items = volume.ConfigMap.Items
			data, err = s.read(ctx, "", volume.ConfigMap.Name, volume.ConfigMap.Optional)
		}
		if err != nil {
			return nil, err
		}

		for key, content := range data {
			name := key
			if i := slices.IndexFunc(items, func(item corev1.KeyToPath) bool { return item.Key == key }); i >= 0 {
				name = items[i].Path
			} else if len(items) > 0 {
				continue
			}
			if inside, ok := strings.CutPrefix(name, mount.SubPath); ok {
				files[path.Join(mount.MountPath, inside)] = content
			}
		}
	}
	return files, nil
}
