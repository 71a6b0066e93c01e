package manifests

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/netip"
	"net/url"
	"strings"
	"time"

	"github.com/siderolabs/talos/pkg/machinery/config/config"
	"github.com/siderolabs/talos/pkg/machinery/resources/k8s"
)

// Extra lists the manifests that are not built in, in the order in which Talos loads them.
func Extra(cluster config.ClusterConfig) (extra []k8s.ExtraManifest) {
	add := func(priority string, urls []string, headers map[string]string) {
		for _, address := range urls {
			extra = append(extra, k8s.ExtraManifest{Name: address, URL: address, Priority: priority, ExtraHeaders: headers})
		}
	}
	add("05", cluster.Network().CNI().URLs(), nil)
	add("30", cluster.ExternalCloudProvider().ManifestURLs(), nil)
	add("99", cluster.ExtraManifestURLs(), cluster.ExtraManifestHeaderMap())
	for _, inline := range cluster.InlineManifests() {
		extra = append(extra, k8s.ExtraManifest{Name: inline.Name(), Priority: "99", InlineManifest: inline.Contents()})
	}
	return extra
}

// client follows no redirect and uses no proxy, so that it stays on this machine.
var client = &http.Client{
	Transport: &http.Transport{DisableKeepAlives: true}, Timeout: time.Minute,
	CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
}

// Load parses an inline manifest, or downloads one from a loopback address. The
// simulator dials nothing else, so any other URL stands for an empty manifest.
func Load(ctx context.Context, manifest k8s.ExtraManifest) ([]map[string]any, error) {
	if manifest.InlineManifest != "" {
		return parse(strings.NewReader(manifest.InlineManifest))
	}
	address, err := url.Parse(manifest.URL)
	if err != nil || address.Host == "" {
		return nil, fmt.Errorf("error downloading %q: it is no URL", manifest.URL)
	}
	if host, err := netip.ParseAddr(address.Hostname()); err != nil || !host.IsLoopback() {
		return nil, nil
	}

	request, err := http.NewRequestWithContext(ctx, http.MethodGet, manifest.URL, nil)
	if err != nil {
		return nil, err
	}
	for name, value := range manifest.ExtraHeaders {
		request.Header.Add(name, value)
	}
	response, err := client.Do(request)
	if err != nil {
		return nil, fmt.Errorf("error downloading %q: %w", manifest.URL, err)
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("error downloading %q: bad response code: %d", manifest.URL, response.StatusCode)
	}
	return parse(io.LimitReader(response.Body, 64<<20))
}
