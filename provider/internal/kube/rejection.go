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

// notReadyPhrases are how admission refuses while it lacks something that comes by itself:
// a filled cache, the kind of a policy's parameters, which it looks for every 30 s, a new
// quota's usage, or a new namespace's account. Only the text says so.
var notReadyPhrases = []string{
	"not yet ready to handle request",
	"not yet synced to use for admission",
	"failed to find resource referenced by paramKind",
	"status unknown for quota",
	"error looking up service account",
}

// notReadyPhrase gives the one that an error holds, if any.
func notReadyPhrase(err error) string {
	for _, phrase := range notReadyPhrases {
		if strings.Contains(err.Error(), phrase) {
			return phrase
		}
	}
	return ""
}

// Rejected reports whether the API server would refuse the same call again.
func Rejected(err error) bool {
	return (apierrors.IsInvalid(err) || apierrors.IsBadRequest(err) || apierrors.IsForbidden(err)) && notReadyPhrase(err) == ""
}

// RejectsObject reports whether the API server refused an object for what it is,
// so that only another manifest can help.
func RejectsObject(err error) bool {
	var refusal *apierrors.StatusError
	if !errors.As(err, &refusal) {
		return false
	}
	return Rejected(err) || apierrors.IsMethodNotSupported(err) || apierrors.IsRequestEntityTooLargeError(err) ||
		LacksNamespace(err) || misfitsSchema(refusal.ErrStatus)
}

// LacksNamespace reports whether an object was refused because its namespace does not exist.
func LacksNamespace(err error) bool {
	var refusal *apierrors.StatusError
	return errors.As(err, &refusal) && apierrors.IsNotFound(err) && refusal.ErrStatus.Details != nil && refusal.ErrStatus.Details.Kind == "namespaces"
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
	if phrase := notReadyPhrase(err); phrase != "" {
		status.Message += " (" + phrase + ")"
	}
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
