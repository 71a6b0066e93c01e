package kube

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/siderolabs/talos/pkg/machinery/constants"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic"
)

var accounts = schema.GroupVersionResource{
	Group: constants.ServiceAccountResourceGroup, Version: constants.ServiceAccountResourceVersion, Resource: constants.ServiceAccountResourcePlural,
}

// Access is what a control plane's config grants to pods.
type Access struct {
	Roles, Namespaces []string
	// Talosconfig gives one for some roles: the present one, which may be nil, if that will do.
	Talosconfig func(present []byte, roles []string) ([]byte, error)
}

// ServeAccounts makes one pass over Talos's own kind of ServiceAccount. Each gets a
// Secret of its name with a talosconfig, or a reason in its status.
func (s *Session) ServeAccounts(ctx context.Context, access Access) error {
	client, err := dynamic.NewForConfig(s.config)
	if err != nil {
		return err
	}
	list, err := client.Resource(accounts).List(ctx, metav1.ListOptions{})
	if err != nil {
		return err
	}
	var failures error
	for _, account := range list.Items {
		reason, err := s.serveAccount(ctx, &account, access)
		if was, _, _ := unstructured.NestedString(account.Object, "status", "failureReason"); err == nil && was != reason {
			if delete(account.Object, "status"); reason != "" {
				account.Object["status"] = map[string]any{"failureReason": reason}
			}
			_, err = client.Resource(accounts).Namespace(account.GetNamespace()).Update(ctx, &account, metav1.UpdateOptions{})
		}
		failures = errors.Join(failures, err)
	}
	return failures
}

func (s *Session) serveAccount(ctx context.Context, account *unstructured.Unstructured, access Access) (refusal string, err error) {
	namespace, name := account.GetNamespace(), account.GetName()
	secrets := s.client.CoreV1().Secrets(namespace)
	secret, err := secrets.Get(ctx, name, metav1.GetOptions{})
	absent := apierrors.IsNotFound(err)
	roles, hasRoles, _ := unstructured.NestedStringSlice(account.Object, "spec", "roles")
	denied := slices.DeleteFunc(slices.Clone(roles), func(role string) bool { return slices.Contains(access.Roles, role) })
	switch {
	case err != nil && !absent:
		return "", err
	case !absent && !metav1.IsControlledBy(secret, account):
		return "Secret already exists and is not managed by controller: " + namespace + "/" + name, nil
	case !hasRoles:
		return "Roles not found", nil
	case !slices.Contains(access.Namespaces, namespace):
		return "Namespace is not allowed: " + namespace, nil
	case len(denied) > 0:
		return fmt.Sprint("Roles not allowed: ", denied), nil
	case absent:
		secret = &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: name, OwnerReferences: []metav1.OwnerReference{*metav1.NewControllerRef(account, account.GroupVersionKind())}}}
	}
	present := secret.Data[constants.TalosconfigFilename]
	wanted, err := access.Talosconfig(present, roles)
	if err != nil || slices.Equal(present, wanted) {
		return "", err
	}
	if secret.Data = map[string][]byte{constants.TalosconfigFilename: wanted}; absent {
		_, err = secrets.Create(ctx, secret, metav1.CreateOptions{})
	} else {
		_, err = secrets.Update(ctx, secret, metav1.UpdateOptions{})
	}
	return "", err
}
