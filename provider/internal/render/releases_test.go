package render

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestAConfigRequiresTheFirstTalosThatReadsAllOfIt(t *testing.T) {
	const main, document = "machine: {type: worker}\n", "---\napiVersion: v1alpha1\n"
	for text, want := range map[string]string{
		main:                                "0.0 ",
		"machine: {network: {hostname: a}}": "0.0 ",
		"machine: {kubelet: {extraArgs: {a: b}}}":                                                                    "0.0 ",
		"cluster: {apiServer: {extraArgs: {a: b, c: [d, e]}}}":                                                       "1.13 cluster.apiServer.extraArgs with a list as a value",
		main + document + "kind: HostnameConfig\nhostname: a":                                                        "1.12 HostnameConfig",
		"machine: {install: {grubUseUKICmdline: false}}":                                                             "1.12 machine.install.grubUseUKICmdline",
		main + document + "kind: UserVolumeConfig\nname: data":                                                       "0.0 ",
		main + document + "kind: UserVolumeConfig\nname: data\nencryption: {keys: [{slot: 0}, {lockToState: true}]}": "1.11 UserVolumeConfig.encryption.keys.lockToState",
		main + document + "kind: ZswapConfig\n" + document + "kind: VRFConfig\nname: red":                            "1.13 VRFConfig",
	} {
		config, err := Inspect([]byte(text))
		require.NoError(t, err)
		require.Equal(t, want, config.Requires.Talos.Short()+" "+config.Requires.Setting, text)
	}
}
