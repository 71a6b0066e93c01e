package kube

import (
	"cmp"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/siderolabs/talos/pkg/machinery/constants"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/talos-native/pulumi-talos-native/provider/internal/cluster"
	"github.com/talos-native/pulumi-talos-native/provider/internal/manifest"
)

const (
	backupManager = "talos-native"
	managedBy     = "app.kubernetes.io/managed-by"
	backupID      = cluster.AnnotationPrefix + "backup"
	// backupKeys is the Secret with the S3 keys. That with the talosconfig is Talos's
	// to make, under the name of the job: one that was there first would block it.
	backupKeys = cluster.BackupJobName + "-s3"
	keyID      = "AWS_ACCESS_KEY_ID"
	secretKey  = "AWS_SECRET_ACCESS_KEY"
	// backupDeadline, in seconds, ends a run that hangs, since no other starts beside it.
	backupDeadline = 3600
)

// BackupJob is what the CronJob of the scheduled backups is made from.
type BackupJob struct {
	ID, Schedule, Image string
	Env                 map[string]string
	Keys                cluster.S3Keys
	// Tolerates lists the keys of the control planes' taints.
	Tolerates []string
}

type jsonMap = map[string]any

func backupObject(apiVersion, kind, name string, object jsonMap) jsonMap {
	object["apiVersion"], object["kind"] = apiVersion, kind
	object["metadata"] = jsonMap{"name": name, "namespace": cluster.BackupNamespace, "labels": jsonMap{managedBy: backupManager}}
	return object
}

func (j BackupJob) secret() jsonMap {
	data, encode := jsonMap{}, base64.StdEncoding.EncodeToString
	if j.Keys != (cluster.S3Keys{}) {
		data[keyID], data[secretKey] = encode([]byte(j.Keys.AccessKeyID)), encode([]byte(j.Keys.SecretAccessKey))
	}
	return backupObject("v1", "Secret", backupKeys, jsonMap{"data": data})
}

func (BackupJob) account() jsonMap {
	return backupObject(constants.ServiceAccountResourceGroup+"/"+constants.ServiceAccountResourceVersion, constants.ServiceAccountResourceKind,
		cluster.BackupJobName, jsonMap{"spec": jsonMap{"roles": []any{cluster.BackupRole}}})
}

func (j BackupJob) cronJob() jsonMap {
	var env, tolerations []any
	for _, name := range slices.Sorted(maps.Keys(j.Env)) {
		env = append(env, jsonMap{"name": name, "value": j.Env[name]})
	}
	for _, key := range append([]string{constants.LabelNodeRoleControlPlane}, j.Tolerates...) {
		tolerations = append(tolerations, jsonMap{"key": key, "operator": "Exists"})
	}
	const scratch, user = "/tmp", int64(1000)
	pod := jsonMap{
		"restartPolicy": "Never", "automountServiceAccountToken": false, "tolerations": tolerations,
		// The snapshot lies unencrypted on the node for a moment, and a control plane has that data anyway.
		"affinity": jsonMap{"nodeAffinity": jsonMap{"preferredDuringSchedulingIgnoredDuringExecution": []any{jsonMap{
			"weight": int64(100), "preference": jsonMap{"matchExpressions": []any{jsonMap{"key": constants.LabelNodeRoleControlPlane, "operator": "Exists"}}},
		}}}},
		"securityContext": jsonMap{"runAsNonRoot": true, "runAsUser": user, "runAsGroup": user, "seccompProfile": jsonMap{"type": "RuntimeDefault"}},
		"containers": []any{jsonMap{
			"name": cluster.BackupJobName, "image": j.Image, "command": []any{"/talos-backup"}, "workingDir": scratch,
			"env": env, "envFrom": []any{jsonMap{"secretRef": jsonMap{"name": backupKeys}}},
			"securityContext": jsonMap{"allowPrivilegeEscalation": false, "readOnlyRootFilesystem": true, "capabilities": jsonMap{"drop": []any{"ALL"}}},
			"volumeMounts": []any{
				jsonMap{"name": "scratch", "mountPath": scratch}, jsonMap{"name": "talosconfig", "mountPath": constants.ServiceAccountMountPath, "readOnly": true},
			},
		}},
		"volumes": []any{jsonMap{"name": "scratch", "emptyDir": jsonMap{}}, jsonMap{"name": "talosconfig", "secret": jsonMap{"secretName": cluster.BackupJobName}}},
	}
	job := backupObject("batch/v1", "CronJob", cluster.BackupJobName, jsonMap{"spec": jsonMap{
		"schedule": j.Schedule, "timeZone": "Etc/UTC", "concurrencyPolicy": "Forbid",
		"jobTemplate": jsonMap{"spec": jsonMap{"backoffLimit": int64(3), "activeDeadlineSeconds": int64(backupDeadline), "template": jsonMap{"spec": pod}}},
	}})
	(&manifest.Object{Object: job}).SetAnnotations(map[string]string{backupID: j.ID})
	return job
}

// ApplyBackupJob can be repeated. The CronJob comes last, once Talos has issued its
// talosconfig, so a job that is there has all that it needs.
func (c *Client) ApplyBackupJob(ctx context.Context, job BackupJob) error {
	namespace := jsonMap{"apiVersion": "v1", "kind": "Namespace", "metadata": jsonMap{"name": cluster.BackupNamespace, "labels": jsonMap{managedBy: backupManager}}}
	// The API server forbids new objects until such a namespace is gone, which is no reason to give up.
	if live, err := c.api.CoreV1().Namespaces().Get(ctx, cluster.BackupNamespace, metav1.GetOptions{}); err == nil && live.DeletionTimestamp != nil {
		return errors.New("the namespace " + cluster.BackupNamespace + " is still being deleted")
	}
	if err := c.Apply(ctx, backupManager, []jsonMap{namespace, job.secret(), job.account()}); err != nil {
		return err
	}
	_, err := c.api.CoreV1().Secrets(cluster.BackupNamespace).Get(ctx, cluster.BackupJobName, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return fmt.Errorf("the job has no talosconfig from Talos: %s", cmp.Or(c.accountFailure(ctx), "its ServiceAccount shows no reason yet"))
	} else if err != nil {
		return err
	}
	return c.Apply(ctx, backupManager, []jsonMap{job.cronJob()})
}

// accountFailure is what Talos has against the job's account, if that can be read.
func (c *Client) accountFailure(ctx context.Context) string {
	api, err := c.Objects()
	if err != nil {
		return ""
	}
	kind := schema.GroupKind{Group: constants.ServiceAccountResourceGroup, Kind: constants.ServiceAccountResourceKind}
	account, err := api.Get(ctx, manifest.ID{GroupKind: kind, Namespace: cluster.BackupNamespace, Name: cluster.BackupJobName})
	if err != nil || account == nil {
		return ""
	}
	reason, _, _ := unstructured.NestedString(account.Object, "status", "failureReason")
	return reason
}

// RemoveBackupJob deletes the keys last, so that a look finds a removal that was cut
// short. Talos's Secret goes with its account. The namespace may hold more, and stays.
func (c *Client) RemoveBackupJob(ctx context.Context) error {
	var job BackupJob
	return c.Remove(ctx, []jsonMap{job.secret(), job.account(), job.cronJob()})
}

// ReadBackupJob gives the zero value if the API does not answer.
func (c *Client) ReadBackupJob(ctx context.Context) cluster.BackupJob {
	secrets, err := list[corev1.Secret](ctx, c.api.CoreV1().Secrets(cluster.BackupNamespace).List, metav1.ListOptions{})
	if UnlessGone(err) != nil {
		return cluster.BackupJob{}
	}
	seen, issued := cluster.BackupJob{Read: true}, false
	for _, secret := range secrets {
		if secret.Name == backupKeys && secret.Labels[managedBy] == backupManager {
			seen.Present, seen.Keys = true, cluster.S3Keys{AccessKeyID: string(secret.Data[keyID]), SecretAccessKey: string(secret.Data[secretKey])}.Digest()
		}
		issued = issued || secret.Name == cluster.BackupJobName
	}
	job, err := c.api.BatchV1().CronJobs(cluster.BackupNamespace).Get(ctx, cluster.BackupJobName, metav1.GetOptions{})
	switch {
	case UnlessGone(err) != nil:
		return cluster.BackupJob{}
	case err != nil || job.Labels[managedBy] != backupManager:
		return seen
	case seen.Present && issued:
		seen.ID = job.Annotations[backupID]
	}
	seen.Present, seen.Schedule, seen.Created = true, job.Spec.Schedule, job.CreationTimestamp.Time
	seen.Suspended = job.Spec.Suspend != nil && *job.Spec.Suspend
	if success := job.Status.LastSuccessfulTime; success != nil {
		seen.LastSuccess = success.Time
	}
	return seen
}
