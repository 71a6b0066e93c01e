package redact

import (
	"strings"
	"testing"

	"github.com/talos-native/pulumi-talos-native/provider/internal/cluster"
)

func TestLineKeepsTheCauseAndNoSecret(t *testing.T) {
	spec := &cluster.Spec{
		Patches: []cluster.Patch{
			{Text: "machine:\n  nodeLabels:\n    tenant: acme\n  registries:\n    mirrors:\n      '*':\n        endpoints: [https://mirror.hidden.example]\n", Secret: true},
			{Text: "machine:\n  nodeLabels:\n    zone: north\n  env:\n    PROXY: open sesame\n"},
			{Text: `[{"op": "add", "path": "/machine/kubelet/extraArgs/x", "value": "swordfish"}]`},
		},
		Nodes: map[string]cluster.Node{"w": {Patches: []cluster.Patch{{Text: `{"machine": {"time": {"servers": ["clock.internal.example"]}}}`, Secret: true}}}},
	}
	config := &cluster.Config{Data: []byte("machine:\n  files:\n    - content: |\n        [auth]\n        password = \"hunter2\"\n---\nkind: RegistryAuthConfig\npassword: correcthorsebattery\n")}
	secrets := Of(spec, nil).With(config)
	digest := strings.Repeat("0a", 32)
	for text, want := range map[string]string{
		"label acme in zone north, not acmeist":              "label [secret] in zone north, not acmeist",
		"lookup mirror.hidden.example: no such host":         "lookup [secret]: no such host",
		"no answer from clock.internal.example":              "no answer from [secret]",
		"bad proxy open\n  sesame":                           "bad proxy [secret]",
		"invalid argument swordfish":                         "invalid argument [secret]",
		"login with hunter2 failed":                          "login with [secret] failed",
		"cannot unmarshal !!str `correct...` into int":       "cannot unmarshal !!str [secret] into int",
		"Kernel command line: console=ttyS0 pw=1":            "Kernel command line: [secret]",
		"using talos.config=https://h.example/c.yaml now":    "using talos.config=[secret] now",
		`Get "https://u:p@h.example/abc/m.yaml?sig=1": 403`:  `Get "https://h.example/[secret]": 403`,
		"HEAD https://r.example/v2/i/manifests/v1?ns=x: 404": "HEAD https://r.example/v2/i/manifests/v1: 404",
		"join with abcdef.0123456789abcdef refused":          "join with [secret] refused",
		"Authorization: Bearer abcdefghijklmnopqrstuvwxyz":   "Authorization: Bearer [secret]",
		`--token=abc {"apiKey":"x y"} secret: s3cr3t`:        `--token=[secret] {"apiKey":[secret]} secret: [secret]`,
		"-----BEGIN KEY-----\nabc\n-----END KEY----- is bad": "[secret] is bad",
		"key " + strings.Repeat("aB3+", 11) + "= is short":   "key [secret] is short",
		"\x1b[31mred\x1b[0m\x07":                             "red",

		"failed to fetch anonymous token: unexpected status: 401":              "",
		`pull "factory.talos.dev/installer/` + digest + `:v1.13.9": not found`: "",
		"Error: unknown flag: --bogus":                                         "",
	} {
		if want == "" {
			want = text
		}
		if got := secrets.Line(text); got != want {
			t.Errorf("%q\n got %q\nwant %q", text, got, want)
		}
	}
}

func TestWithAllHidesWhatASecretPatchMayHaveSet(t *testing.T) {
	config := &cluster.Config{Data: []byte("version: v1alpha1\nmachine:\n  nodeLabels:\n    tenant: acme\n")}
	if got := (Secrets{}).WithAll(config).Line("v1alpha1: bad label tenant=acme"); got != "v1alpha1: bad label tenant=[secret]" {
		t.Errorf("got %q", got)
	}
}

func TestALongLineIsCutAfterItsSecretsAreOut(t *testing.T) {
	got := Secrets{}.Line(strings.Repeat("x ", 95) + "abcdef.0123456789abcdef" + strings.Repeat(" y", 300) + " the cause")
	if strings.Contains(got, "abcdef") || len(got) > mostRunes+5 || !strings.HasSuffix(got, "the cause") {
		t.Errorf("got %q", got)
	}
}

func TestASecretPatchIsKnownHoweverItWasSaved(t *testing.T) {
	const patch = "kind: EtcFileConfig\nname: first-name\n---\nkind: EtcFileConfig\nname: second-name\n"
	indented := "  " + strings.ReplaceAll(patch, "\n", "\n  ")
	for _, text := range []string{patch, indented, "\ufeff" + strings.ReplaceAll(indented, "\n", "\r\n")} {
		secrets := Of(&cluster.Spec{Patches: []cluster.Patch{{Text: text, Secret: true}}})
		if got := secrets.Line("first-name and second-name are bad"); got != "[secret] and [secret] are bad" {
			t.Errorf("%q: got %q", text, got)
		}
	}
}
