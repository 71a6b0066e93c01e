package rescue

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"regexp"

	"github.com/talos-native/pulumi-talos-native/provider/sim/internal/factory"
)

const publicFactory = "factory.talos.dev"

// Internet is all that the rescue system can download from: the public Image
// Factory, which has every schematic, and the simulator's.
type Internet struct {
	FactoryHost string
	Schematics  map[string]string
	// Fault breaks every download off halfway, with this message.
	Fault string
}

// An image travels as a few bytes that describe it. Compressing puts them
// between a format's magic number and a trailer, so that the wrong
// decompressor, none, or half a download has the effect that it would have.
const trailer = "\x00end"

var magic = map[string]string{"xz": "\xfd7zXZ\x00", "zst": "\x28\xb5\x2f\xfd", "gz": "\x1f\x8b"}

var imagePath = regexp.MustCompile(`^/image/([0-9a-f]{64})/v?(1\.1[2-4]\.\d+(?:-[\w.]+)?)/(\w+)-(amd64|arm64)\.raw(?:\.(xz|zst|gz))?$`)

var (
	errNoHost   = errors.New("could not resolve host")
	errNotFound = errors.New("404 Not Found")
)

// get returns what arrived, even with an error.
func (i Internet) get(address string) ([]byte, error) {
	parsed, err := url.Parse(address)
	if err != nil || (parsed.Host != publicFactory && parsed.Host != i.FactoryHost) {
		return nil, fmt.Errorf("%w: %s", errNoHost, address)
	}
	match := imagePath.FindStringSubmatch(parsed.Path)
	if match == nil {
		return nil, errNotFound
	}
	if _, posted := i.Schematics[match[1]]; parsed.Host == i.FactoryHost && !posted && match[1] != factory.VanillaID {
		return nil, errNotFound
	}

	data, err := json.Marshal(Image{Schematic: match[1], Version: "v" + match[2], Platform: match[3], Arch: match[4]})
	if format := match[5]; format != "" {
		data = []byte(magic[format] + string(data) + trailer)
	}
	if i.Fault != "" {
		return data[:len(data)/2], errors.New(i.Fault)
	}
	return data, err
}

// ServeHTTP gives the images of FactoryHost to a client outside the rescue system.
func (i Internet) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	data, err := i.get("http://" + i.FactoryHost + r.URL.Path)
	if errors.Is(err, errNotFound) {
		http.NotFound(w, r)
		return
	}
	if err != nil {
		w.Header().Set("Content-Length", fmt.Sprint(2*len(data)))
	}
	_, _ = w.Write(data)
}

// decompress returns what it could unpack, even with an error.
func decompress(format string, data []byte) ([]byte, error) {
	data, known := bytes.CutPrefix(data, []byte(magic[format]))
	if !known {
		return nil, errors.New("file format not recognized")
	}
	data, whole := bytes.CutSuffix(data, []byte(trailer))
	if !whole {
		return data, errors.New("unexpected end of input")
	}
	return data, nil
}

func decodeImage(data []byte) *Image {
	var image Image
	if json.Unmarshal(data, &image) != nil || !imagePath.MatchString(
		fmt.Sprintf("/image/%s/%s/%s-%s.raw", image.Schematic, image.Version, image.Platform, image.Arch)) {
		return nil
	}
	return &image
}
