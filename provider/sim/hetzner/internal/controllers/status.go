package controllers

import (
	"context"
	"time"

	"go.yaml.in/yaml/v3"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const (
	statusPeriod = 10 * time.Second
	statusTime   = "2006-01-02 15:04:05.999999999 -0700 MST"
)

type object = map[string]any

// status is the report in the status ConfigMap, less the times of its conditions.
func (a *autoscaler) status(now scene) object {
	var groups []object
	for _, g := range a.groups {
		report := a.conditions(now, g)
		report["name"] = g.name

		health := report["health"].(object)
		health["minSize"], health["maxSize"], health["cloudProviderTarget"] = g.min, g.max, len(now.of(g))
		if time.Now().Before(g.backoffUntil) {
			report["scaleUp"] = object{"status": "Backoff", "backoffInfo": object{"errorCode": "cloudProviderError", "errorMessage": g.failure.Error()}}
		}
		groups = append(groups, report)
	}
	return object{"autoscalerStatus": "Running", "clusterWide": a.conditions(now, nil), "nodeGroups": groups}
}

// conditions are a group's, or with nil the whole cluster's.
func (a *autoscaler) conditions(now scene, g *group) object {
	c := now.count(g)
	health := object{"status": "Healthy", "nodeCounts": object{
		"unregistered": c[unregistered], "longUnregistered": c[longUnregistered],
		"registered": object{
			"total": c.registered(), "ready": c[ready], "notStarted": c[notStarted], "beingDeleted": c[beingDeleted],
			"unready": object{"total": c[unready], "resourceUnready": 0},
		},
	}}
	if !a.healthy(c) {
		health["status"] = "Unhealthy"
	}

	up, down, candidates := object{"status": "NoActivity"}, object{"status": "NoCandidates"}, 0
	for _, m := range now.of(g) {
		switch {
		case m.group == nil:
		case m.state == unregistered || m.state == notStarted:
			up["status"] = "InProgress"
		case m.node != nil && !a.unneededSince[m.node.Name].IsZero():
			candidates++
			down = object{"status": "CandidatesPresent", "candidates": candidates}
		}
	}
	return object{"health": health, "scaleUp": up, "scaleDown": down}
}

// publish writes a report that is news, or whose time has grown old.
func (a *autoscaler) publish(ctx context.Context, report object) {
	text, _ := yaml.Marshal(report) // plain maps cannot fail
	if !a.writeStatus || (string(text) == a.reported && time.Since(a.reportedAt) < statusPeriod) {
		return
	}

	now, configMaps := time.Now().UTC().Format(statusTime), a.client.CoreV1().ConfigMaps(a.namespace)
	wanted := &corev1.ConfigMap{
		ObjectMeta: metav1.ObjectMeta{Name: a.statusName, Annotations: map[string]string{autoscalerPrefix + "last-updated": now}},
		Data:       map[string]string{"status": "time: " + now + "\n" + string(text)},
	}

	_, err := configMaps.Get(ctx, a.statusName, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		_, err = configMaps.Create(ctx, wanted, metav1.CreateOptions{})
	} else if err == nil {
		_, err = configMaps.Update(ctx, wanted, metav1.UpdateOptions{})
	}
	if err == nil {
		a.reported, a.reportedAt = string(text), time.Now()
	}
}
