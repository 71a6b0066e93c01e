package controllers

import (
	"bytes"
	"compress/gzip"
	"encoding/base64"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/talos-native/pulumi-talos-native/provider/internal/cluster"
	"github.com/talos-native/pulumi-talos-native/provider/internal/health"
	"github.com/talos-native/pulumi-talos-native/provider/internal/render"
)

// maxUserData is Hetzner's limit.
const maxUserData = 32 << 10

// Template is what the autoscaler makes a group's servers from. The labels and
// taints only tell it what such a node would be like: the config sets them.
type Template struct {
	UserData string            `json:"cloudInit"`
	Labels   map[string]string `json:"labels"`
	Taints   []cluster.Taint   `json:"taints"`
	// Images are set if the group does not boot the autoscaler's Snapshot.
	Images map[string]string `json:"imagesForArch,omitempty"`
}

// NewTemplate makes one from a worker's config. The provider never touches such
// a node, so the config must be able to do everything. The snapshot may be empty.
func NewTemplate(config *cluster.Config, mark cluster.Mark, snapshot string) (Template, error) {
	if config.Hostname != "" {
		return Template{}, errors.New("a patch would give all its servers one hostname; move that patch to a pool with a count")
	}
	if labels := slices.Sorted(maps.Keys(config.Extras.Labels)); len(labels) > 0 {
		return Template{}, fmt.Errorf("an autoscaled node sets its own labels, and Kubernetes forbids it %s; use keys outside kubernetes.io and k8s.io", health.List(labels))
	}
	found, err := render.CloudSettingsOf(config)
	if err != nil {
		return Template{}, err
	}
	data, err := render.WithMark(config, mark)
	if err != nil {
		return Template{}, err
	}
	template := Template{UserData: string(data), Labels: found.NodeLabels, Taints: append([]cluster.Taint{}, config.Extras.Taints...)}
	if snapshot != "" {
		template.Images = imagesForArch(snapshot)
	}
	if len(data) > maxUserData {
		template.UserData = compressed(data)
	}
	if size := len(template.UserData); size > maxUserData {
		return Template{}, fmt.Errorf("its machine config takes %d KiB even when compressed, and Hetzner's limit for user data is 32; move large patches to controlPlanePatches or to a pool with a count", size>>10)
	}
	return template, nil
}

// compressed is the other form of user data that Talos reads.
func compressed(data []byte) string {
	var buffer bytes.Buffer
	writer := gzip.NewWriter(&buffer)
	// Writing to memory cannot fail.
	_, _ = writer.Write(data)
	_ = writer.Close()
	return base64.StdEncoding.EncodeToString(buffer.Bytes())
}
