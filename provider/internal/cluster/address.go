package cluster

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"net/url"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"
)

// The ports of the Talos and Kubernetes APIs.
const (
	TalosPort      = 50000
	KubernetesPort = 6443
)

// Address is where a machine's Talos API answers. Equal places compare equal.
type Address struct {
	Host string // A canonical IP address, or a lower-case DNS name.
	Port uint16 // 0 stands for TalosPort.
}

// ParseAddress reads an IP address or DNS name with an optional port.
func ParseAddress(text string) (Address, error) {
	address, err := parseHostPort(strings.TrimSpace(text))
	if err != nil {
		return Address{}, fmt.Errorf("%q is not an address: %w", text, err)
	}
	if address.Port == TalosPort {
		address.Port = 0
	}
	return address, nil
}

func parseHostPort(text string) (Address, error) {
	switch {
	case text == "":
		return Address{}, errors.New("it is empty; give an IP address or a DNS name")
	case strings.Contains(text, "://"):
		return Address{}, errors.New("leave out the scheme, and give an IP address or a DNS name with an optional port")
	case strings.Contains(text, "/"):
		return Address{}, errors.New("leave out the prefix length or path after the slash")
	}
	var address Address
	host, port, err := net.SplitHostPort(text)
	if err == nil {
		number, err := strconv.ParseUint(port, 10, 16)
		if err != nil || number == 0 {
			return Address{}, errors.New("the port must be a number from 1 to 65535")
		}
		address.Port = uint16(number)
	} else if host = text; strings.HasPrefix(text, "[") && strings.HasSuffix(text, "]") {
		host = text[1 : len(text)-1]
	}
	address.Host, err = parseHost(host)
	return address, err
}

func parseHost(host string) (string, error) {
	if ip, err := netip.ParseAddr(host); err == nil {
		switch ip = ip.Unmap(); {
		case ip.IsUnspecified() || ip.IsMulticast():
			return "", errors.New("it names no single machine; give the machine's own address")
		case ip.Zone() != "":
			return "", errors.New("other nodes cannot use an address with a zone; give a routable one")
		}
		return ip.String(), nil
	}
	name := strings.TrimSuffix(strings.ToLower(host), ".")
	lastLabel := name[strings.LastIndex(name, ".")+1:]
	if strings.Trim(lastLabel, "0123456789") == "" || len(validation.IsDNS1123Subdomain(name)) > 0 {
		return "", errors.New("give an IP address such as 192.0.2.11, or a DNS name, with an optional port")
	}
	return name, nil
}

// IsZero reports whether no address was given.
func (a Address) IsZero() bool { return a.Host == "" }

// String is the shortest spelling that ParseAddress reads back.
func (a Address) String() string {
	if a.Port == 0 {
		return a.Host
	}
	return a.HostPort()
}

// HostPort is the address in the form that a dialer takes.
func (a Address) HostPort() string {
	return net.JoinHostPort(a.Host, strconv.Itoa(int(cmp.Or(a.Port, TalosPort))))
}

// MarshalText implements encoding.TextMarshaler.
func (a Address) MarshalText() ([]byte, error) { return []byte(a.String()), nil }

// UnmarshalText implements encoding.TextUnmarshaler.
func (a *Address) UnmarshalText(text []byte) (err error) {
	if *a = (Address{}); len(text) > 0 {
		*a, err = ParseAddress(string(text))
	}
	return err
}

// ParseEndpoint reads the place of a Kubernetes API as a URL. A bare host gets
// port 6443. A URL keeps its port or its lack of one, which means 443.
func ParseEndpoint(text string) (string, error) {
	place := strings.TrimSpace(text)
	scheme, rest, isURL := strings.Cut(place, "://")
	if isURL {
		if !strings.EqualFold(scheme, "https") {
			return "", fmt.Errorf("%q is not a Kubernetes endpoint: the scheme must be https", text)
		}
		place = strings.TrimSuffix(rest, "/")
	}
	address, err := parseHostPort(place)
	switch {
	case err != nil:
		return "", fmt.Errorf("%q is not a Kubernetes endpoint: %w", text, err)
	case isURL && address.Port == 0:
		return strings.TrimSuffix(Endpoint(address.Host, 443), ":443"), nil
	}
	return Endpoint(address.Host, int(cmp.Or(address.Port, KubernetesPort))), nil
}

// Endpoint is the URL of the Kubernetes API at a host and port.
func Endpoint(host string, port int) string {
	return "https://" + net.JoinHostPort(host, strconv.Itoa(port))
}

// EndpointHost is the host of an endpoint URL, without port or brackets.
func EndpointHost(endpoint string) string {
	parsed, err := url.Parse(endpoint)
	if err != nil {
		return ""
	}
	return parsed.Hostname()
}
