package resources

import (
	"errors"
	"fmt"
	"net"
	"regexp"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/siderolabs/talos/pkg/machinery/platforms"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/talos-native/pulumi-talos-native/provider/internal/cluster"
	"github.com/talos-native/pulumi-talos-native/provider/internal/pki"
)

// The parsers of single values, for inferx.Parse. Each gives one spelling.

var parseRole = oneOf(cluster.ControlPlane, cluster.Worker)

func parseClusterName(text string) (string, error) {
	name := strings.TrimSpace(text)
	if name == "" || len(name) > validation.DNS1123SubdomainMaxLength || strings.ContainsFunc(name, unicode.IsControl) {
		return "", fmt.Errorf("%q cannot name a cluster; give one line of 1 to 253 characters", text)
	}
	return name, nil
}

func parseTalosVersion(text string) (cluster.Version, error) {
	version, err := cluster.ParseVersion(text)
	if err == nil {
		_, _, err = cluster.KubernetesRange(version)
	}
	return version, err
}

// parseContract reads a minor version, or takes that of a full one.
func parseContract(text string) (cluster.Version, error) {
	version, err := cluster.ParseVersion(text)
	if err != nil {
		version, err = cluster.ParseVersion(strings.TrimSpace(text) + ".0")
	}
	if err != nil || version.Major != 1 {
		return cluster.Version{}, fmt.Errorf("%q is not a Talos version; give a minor version such as v1.13", text)
	}
	return version.Series(), nil
}

// parseSecrets refuses an empty text, which is more likely a lookup that failed
// than a wish for new secrets.
func parseSecrets(text string) (*pki.Secrets, error) {
	if strings.TrimSpace(text) == "" {
		return nil, errors.New("it is empty; give the text of the cluster's secrets.yaml, or leave the input out")
	}
	return pki.Parse(text)
}

func parseDuration(text string) (time.Duration, error) {
	duration, err := time.ParseDuration(strings.TrimSpace(text))
	if err != nil || duration <= 0 {
		return 0, fmt.Errorf("%q is not a duration above zero; give one such as 90s, 10m or 1h30m", text)
	}
	return duration, nil
}

const hostnameRemedy = "use lower-case letters, digits, '-' and '.', at most 63 between dots, with a letter or digit at each end"

func isHostname(name string) bool {
	tooLong := func(label string) bool { return len(label) > validation.DNS1123LabelMaxLength }
	return len(validation.IsDNS1123Subdomain(name)) == 0 && !slices.ContainsFunc(strings.Split(name, "."), tooLong)
}

func parseHostname(text string) (string, error) {
	name := strings.TrimSpace(text)
	if !isHostname(name) {
		return "", fmt.Errorf("Kubernetes would reject %q as a node's name; %s", text, hostnameRemedy) //nolint:staticcheck // A proper noun.
	}
	return name, nil
}

func parseMAC(text string) (string, error) {
	mac, err := net.ParseMAC(strings.TrimSpace(text))
	if err != nil {
		return "", fmt.Errorf("%q is not a MAC address; give one such as 52:54:00:12:34:56", text)
	}
	return mac.String(), nil
}

func parseDisk(text string) (string, error) {
	disk := strings.TrimSpace(text)
	if name, ok := strings.CutPrefix(disk, "/dev/"); !ok || name == "" {
		return "", fmt.Errorf("%q is not a disk; give its path under /dev, such as /dev/sda", text)
	}
	return disk, nil
}

func parseLabelKey(text string) (string, error) {
	if len(validation.IsQualifiedName(text)) > 0 {
		return "", fmt.Errorf("%q is not a Kubernetes key; use at most 63 letters, digits, '-', '_' and '.', "+
			"with a letter or digit at each end, after an optional prefix such as example.com/", text)
	}
	return text, nil
}

func parseLabelValue(text string) (string, error) {
	if len(validation.IsValidLabelValue(text)) > 0 {
		return "", fmt.Errorf("%q is not a Kubernetes value; use at most 63 letters, digits, '-', '_' and '.', with a letter or digit at each end", text)
	}
	return text, nil
}

var schematicID = regexp.MustCompile(`^[0-9a-f]{64}$`)

func parseSchematicID(text string) (string, error) {
	id := strings.ToLower(strings.TrimSpace(text))
	if !schematicID.MatchString(id) {
		return "", fmt.Errorf("%q is not a schematic ID; give the 64 hexadecimal digits from the Image Factory, or a Schematic's schematicId", text)
	}
	return id, nil
}

func parsePlatform(text string) (string, error) {
	names := []string{platforms.MetalPlatform().Name}
	for _, platform := range platforms.CloudPlatforms() {
		names = append(names, platform.Name)
	}
	return oneOf(names...)(text)
}

func parseRepository(text string) (string, error) {
	name := strings.TrimSpace(text)
	if image := cluster.ParseImage(name); image.Malformed || image.Repository != name || !strings.Contains(name, "/") {
		return "", fmt.Errorf("%q is not an image repository; give one such as ghcr.io/siderolabs/installer, with no tag or digest, since talosVersion is the tag", text)
	}
	// Talos pulls a short name under its long one, and then cannot find it to upgrade from.
	if host, _, _ := strings.Cut(name, "/"); !strings.ContainsAny(host, ".:") && host != "localhost" {
		return "", fmt.Errorf("%q names no registry; put its host in front, such as docker.io/", text)
	}
	return name, nil
}
