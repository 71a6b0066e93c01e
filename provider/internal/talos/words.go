package talos

import (
	"cmp"
	"context"
	"encoding/json"
	"io"
	"regexp"
	"slices"
	"strings"

	"github.com/siderolabs/talos/pkg/machinery/api/common"
	"github.com/siderolabs/talos/pkg/machinery/api/machine"
	talosclient "github.com/siderolabs/talos/pkg/machinery/client"
	"github.com/siderolabs/talos/pkg/machinery/constants"
	"go.yaml.in/yaml/v4"

	"github.com/talos-native/pulumi-talos-native/provider/internal/cluster"
)

// quoter makes a node's own words fit for a message. Every text of a node
// passes through one before it enters a snapshot.
type quoter func(string) string

const (
	// tailLines reaches past the usage that a program prints after a bad flag.
	tailLines = 400
	// mostLogBytes bounds what is read of one log.
	mostLogBytes = 4 << 20
)

// tail reads the end of the log of a service or a container. The log only
// explains a finding, so one that cannot be read is empty.
func (c *Client) tail(ctx context.Context, namespace, id string) []string {
	request := &machine.LogsRequest{Namespace: namespace, Id: id, TailLines: tailLines}
	if namespace == constants.K8sContainerdNamespace {
		request.Driver = common.ContainerDriver_CRI
	}
	stream, err := c.machine.Logs(ctx, request)
	if err != nil {
		return nil
	}
	log, err := talosclient.ReadStream(stream)
	if err != nil {
		return nil
	}
	defer log.Close()
	text, _ := io.ReadAll(io.LimitReader(log, mostLogBytes))
	return strings.Split(string(text), "\n")
}

var (
	runtimePrefix = regexp.MustCompile(`^\d{4}-\S+ std(?:out|err) [FP] ?`)
	klogPrefix    = regexp.MustCompile(`^([IWEF])\d{4} [\d:.]+ +\d+ \S+\] `)
	plainError    = regexp.MustCompile(`^(?:Error:|error:|panic:|fatal error:|flag provided but not defined:|invalid value ")`)
)

// entry takes the time and the source off a line, in the formats of Kubernetes
// and etcd, and tells whether it reports an error.
func entry(line string) (words string, isError bool) {
	line = strings.TrimSpace(runtimePrefix.ReplaceAllString(line, ""))
	if header := klogPrefix.FindStringSubmatch(line); header != nil {
		return line[len(header[0]):], header[1] == "E" || header[1] == "F"
	}
	var record struct {
		Level, Msg, Err, Error string
		// V is the verbosity, which Kubernetes gives to all but errors.
		V *int
	}
	if json.Unmarshal([]byte(line), &record) != nil || record.Msg == "" {
		return line, plainError.MatchString(line)
	}
	words = strings.TrimSuffix(record.Msg+": "+cmp.Or(record.Err, record.Error), ": ")
	return words, record.Level == "" && record.V == nil || slices.Contains([]string{"error", "fatal", "panic"}, record.Level)
}

// lastError is the last error in a log, or else its last line.
func lastError(lines []string) (last string) {
	for _, line := range slices.Backward(lines) {
		words, isError := entry(line)
		if isError {
			return words
		}
		last = cmp.Or(last, words)
	}
	return last
}

// startFailure is why the kubelet last failed to start a pod, as for want of its image.
func startFailure(kubeletLog []string, pod string) string {
	for _, line := range slices.Backward(kubeletLog) {
		if strings.Contains(line, "Error syncing pod") && strings.Contains(line, pod+`"`) {
			words, _ := entry(line)
			return strings.TrimPrefix(words, "Error syncing pod, skipping: ")
		}
	}
	return ""
}

var (
	unknownSetting = regexp.MustCompile(`(?:unknown flag: --|flag provided but not defined: -+|unrecognized feature gate: )([\w.-]+)`)
	// sections says where in a config each program's settings are.
	sections = map[string][2]string{
		"kubelet": {"machine", "kubelet"}, "etcd": {"cluster", "etcd"}, "kube-apiserver": {"cluster", "apiServer"},
		"kube-controller-manager": {"cluster", "controllerManager"}, "kube-scheduler": {"cluster", "scheduler"},
	}
)

// refusesConfig reports whether a program's last words name a flag or a feature
// gate that it does not know, and that the config still gives it. The crash of
// a config that has since been corrected shows for a while, and passes.
func refusesConfig(words, program string, config *cluster.Config) bool {
	named, at := unknownSetting.FindStringSubmatch(words), sections[program]
	if named == nil || config == nil {
		return false
	}
	setting := regexp.MustCompile(`(?:^|[\s,"'{])` + regexp.QuoteMeta(named[1]) + `"?[:=]`)
	for decoder := yaml.NewDecoder(strings.NewReader(string(config.Data))); ; {
		var document map[string]any
		if decoder.Decode(&document) != nil {
			return false
		}
		if parent, _ := document[at[0]].(map[string]any); parent[at[1]] != nil {
			section, _ := yaml.Marshal(parent[at[1]])
			return setting.Match(section)
		}
	}
}
