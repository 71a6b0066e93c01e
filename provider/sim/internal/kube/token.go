package kube

import (
	"context"
	"errors"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

var errUnauthorized = errors.New(string(metav1.StatusReasonUnauthorized))

// CheckBootstrapToken judges a kubelet's token by its Secret, as the API server does.
func (s *Session) CheckBootstrapToken(ctx context.Context, id, secret string) error {
	ctx, cancel := context.WithTimeout(ctx, 30*time.Second)
	defer cancel()

	stored, err := s.client.CoreV1().Secrets(metav1.NamespaceSystem).Get(ctx, "bootstrap-token-"+id, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return errUnauthorized
	} else if err != nil {
		return err
	}

	field := func(name string) string { return string(stored.Data[name]) }
	if text := field("expiration"); text != "" {
		if end, err := time.Parse(time.RFC3339, text); err != nil || end.Before(time.Now()) {
			return errUnauthorized
		}
	}
	if stored.Type != corev1.SecretTypeBootstrapToken || stored.DeletionTimestamp != nil ||
		field("token-id") != id || field("token-secret") != secret || field("usage-bootstrap-authentication") != "true" {
		return errUnauthorized
	}
	return nil
}
