package kube

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes/scheme"
)

// RejectsObject reports whether the API server refused an object for what it is,
// so that only another manifest can help.
func RejectsObject(err error) bool {
	var refusal *apierrors.StatusError
	if !errors.As(err, &refusal) {
		return false
	}
	// A new namespace gets its default account a moment later. Only the text says so.
	if strings.Contains(refusal.ErrStatus.Message, "error looking up service account") {
		return false
	}
	return Rejected(err) || apierrors.IsMethodNotSupported(err) || apierrors.IsRequestEntityTooLargeError(err) ||
		lacksNamespace(refusal.ErrStatus) || misfitsSchema(refusal.ErrStatus)
}

func lacksNamespace(status metav1.Status) bool {
	return status.Reason == metav1.StatusReasonNotFound && status.Details != nil && status.Details.Kind == "namespaces"
}

// misfitsSchema goes by the text, since a server-side apply answers an unknown field
// or a wrong type with the same bare 500 as a failure of etcd.
func misfitsSchema(status metav1.Status) bool {
	return strings.Contains(status.Message, "failed to create typed patch object") || strings.Contains(status.Message, "failed to convert new object")
}

// IsBuiltIn reports whether an API group is Kubernetes's own, so that no CRD will
// ever supply a kind that it lacks.
func IsBuiltIn(group string) bool {
	return scheme.Scheme.IsGroupRegistered(group) || group == "apiextensions.k8s.io" || group == "apiregistration.k8s.io"
}

// WithoutValues keeps an API error's reason and fields, and drops its message,
// which quotes the rejected values: a manifest may hold secrets.
func WithoutValues(err error) error {
	var refusal *apierrors.StatusError
	if !errors.As(err, &refusal) || apierrors.IsNotFound(err) {
		return err
	}
	status := refusal.ErrStatus
	status.Message = strings.TrimSpace(fmt.Sprintf("the API server answered %d %s", status.Code, status.Reason))
	if misfitsSchema(refusal.ErrStatus) {
		status.Message = "it has an unknown field, or a value of the wrong type or encoding"
	}
	if status.Details != nil {
		for _, cause := range status.Details.Causes {
			if cause.Field != "" {
				status.Message += fmt.Sprintf(", %s in %s", cause.Type, cause.Field)
			}
		}
	}
	return &apierrors.StatusError{ErrStatus: status}
}

// RejectedFields lists the fields that an API error names, each once.
func RejectedFields(err error) (fields []string) {
	var refusal *apierrors.StatusError
	if errors.As(err, &refusal) && refusal.ErrStatus.Details != nil {
		for _, cause := range refusal.ErrStatus.Details.Causes {
			if cause.Field != "" && !slices.Contains(fields, cause.Field) {
				fields = append(fields, cause.Field)
			}
		}
	}
	return fields
}
