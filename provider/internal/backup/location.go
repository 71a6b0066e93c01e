package backup

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
)

const (
	schemeFile = "file"
	schemeS3   = "s3"

	wantURL = "give a URL such as file:///var/backups/etcd, file://./backups or s3://bucket/etcd?region=eu-central-1"
)

// Location is a folder or one snapshot, as a gocloud.dev/blob URL names it.
type Location struct{ url url.URL }

// ParseLocation reads a URL. It opens nothing.
func ParseLocation(text string) (Location, error) {
	// The text may hold a password, so no error repeats it.
	parsed, err := url.Parse(strings.TrimSpace(text))
	if err != nil || parsed.Scheme == "" || parsed.Opaque != "" {
		return Location{}, errors.New("it is not a URL; " + wantURL)
	}
	query, err := url.ParseQuery(parsed.RawQuery)
	switch {
	case parsed.User != nil:
		return Location{}, errors.New("the URL holds credentials, which would be shown in messages; set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY instead")
	case err != nil || parsed.Fragment != "":
		return Location{}, errors.New("the URL has a '#', ';' or '%' that is not escaped; write them as %23, %3B and %25")
	case parsed.Scheme == schemeFile:
		err = checkFile(parsed, query)
	case parsed.Scheme == schemeS3:
		err = checkS3(parsed, query)
	default:
		err = fmt.Errorf("the scheme %s is not supported; %s", parsed.Scheme, wantURL)
	}
	if err != nil {
		return Location{}, err
	}
	parsed.Path, parsed.RawPath = strings.TrimSuffix(path.Clean("/"+parsed.Path+"/"+query.Get("prefix")), "/"), ""
	query.Del("prefix")
	// An endpoint reads better unescaped, and a query may hold both characters.
	parsed.RawQuery = strings.NewReplacer("%3A", ":", "%2F", "/").Replace(query.Encode())
	return Location{*parsed}, nil
}

func checkFile(parsed *url.URL, query url.Values) error {
	if parsed.Host == "localhost" {
		parsed.Host = ""
	}
	switch {
	case parsed.Host != "" && parsed.Host != "." && parsed.Host != "..":
		return errors.New("a file URL needs three slashes before an absolute path, as in file:///var/backups, or a dot before a relative one, as in file://./backups")
	case parsed.Host == "" && strings.Trim(parsed.Path, "/") == "":
		return errors.New("the URL names no folder; " + wantURL)
	case parsed.Host != "" && slices.Contains(strings.Split(parsed.Path, "/"), ".."):
		absolute, err := filepath.Abs(filepath.FromSlash(parsed.Host + parsed.Path))
		if err != nil {
			return fmt.Errorf("find the folder: %w", err)
		}
		parsed.Host, parsed.Path = "", filepath.ToSlash(absolute)
	}
	// These ask gocloud for what is always done here.
	for _, name := range []string{"create_dir", "no_tmp_dir", "metadata"} {
		query.Del(name)
	}
	return checkParameters(query, map[string][]string{"prefix": nil})
}

var flag = []string{"true", "false"}

// s3Parameters gives the values of each parameter, or nil if it takes any.
var s3Parameters = map[string][]string{
	"region": nil, "endpoint": nil, "profile": nil, "prefix": nil, "kmskeyid": nil,
	"ssetype":        {"AES256", "aws:kms", "aws:kms:dsse"},
	"use_path_style": flag, "s3ForcePathStyle": flag, "hostname_immutable": flag, "disable_https": flag,
	"request_checksum_calculation": {"when_supported", "when_required"},
}

func checkS3(parsed *url.URL, query url.Values) error {
	if parsed.Host == "" || parsed.Port() != "" {
		return errors.New("the URL's host must be the bucket; name a server other than Amazon's as in s3://bucket/etcd?endpoint=https://s3.example.com")
	}
	query.Del("awssdk")
	if query.Has("endpoint") {
		if endpoint, err := url.Parse(endpointOf(query)); err != nil || endpoint.Host == "" || endpoint.User != nil || endpoint.Scheme != "http" && endpoint.Scheme != "https" {
			return errors.New("the URL's endpoint must be an HTTP or HTTPS URL with no credentials, such as https://s3.example.com")
		}
	}
	return checkParameters(query, s3Parameters)
}

func checkParameters(query url.Values, known map[string][]string) error {
	for _, name := range slices.Sorted(maps.Keys(query)) {
		values, ok := known[name]
		if !ok {
			return fmt.Errorf("the URL's parameter %s is not known; it takes %s", name, strings.Join(slices.Sorted(maps.Keys(known)), ", "))
		}
		if values != nil && !slices.Contains(values, query.Get(name)) {
			return fmt.Errorf("the URL's parameter %s must be %s", name, strings.Join(values, " or "))
		}
	}
	return nil
}

func endpointOf(query url.Values) string {
	endpoint := query.Get("endpoint")
	switch plain, _ := strconv.ParseBool(query.Get("disable_https")); {
	case endpoint == "" || strings.Contains(endpoint, "://"):
		return endpoint
	case plain:
		return "http://" + endpoint
	}
	return "https://" + endpoint
}

// usesPathStyle is the default for a custom server, since few have a host name for each bucket.
func usesPathStyle(query url.Values, custom bool) bool {
	style := cmp.Or(query.Get("use_path_style"), query.Get("s3ForcePathStyle"), query.Get("hostname_immutable"))
	return style == "true" || style == "" && custom
}

// sendsChecksums is not the default for a custom server, since few take Amazon's trailers.
func sendsChecksums(query url.Values, custom bool) bool {
	checksums := query.Get("request_checksum_calculation")
	return checksums == "when_supported" || checksums == "" && !custom
}

// String is the URL, in one spelling. It holds no secret.
func (l Location) String() string { return l.url.String() }

func (l Location) child(name string) Location {
	l.url.Path += "/" + name
	return l
}

func (l Location) split() (folder Location, name string) {
	dir, name := path.Split(l.url.Path)
	l.url.Path = strings.TrimSuffix(dir, "/")
	return l, name
}

// directory is the path of a file URL on this system.
func (l Location) directory() string {
	dir := l.url.Host + l.url.Path + "/"
	if filepath.VolumeName(dir[1:]) != "" {
		dir = dir[1:]
	}
	return filepath.FromSlash(dir)
}
