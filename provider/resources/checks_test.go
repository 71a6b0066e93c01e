package resources

import (
	"testing"

	"github.com/pulumi/pulumi/sdk/v3/go/property"
	"github.com/stretchr/testify/require"

	"github.com/talos-native/pulumi-talos-native/provider/internal/inferx"
)

func TestABadCheckIsNamedByItsPath(t *testing.T) {
	const compare, write = "; compare it with something, as in object.status.phase == 'Ready'", "; write CEL over `object`, such as object.status.phase == 'Ready'"
	for fields, want := range map[string]string{
		`apiVersion: v1, kind: Pod, expr: "size(object.spec)"`:            `expr: it gives a value of type int, not a boolean` + compare,
		`apiVersion: v1, kind: Pod, expr: "status.ready"`:                 `expr: it does not compile, at line 1, column 1: undeclared reference to 'status' (in container '')` + write,
		`apiVersion: v1, kind: Pod, expr: "true", labelSelector: "a in"`:  `labelSelector: "a in" is not a label selector; give one such as app=db,tier!=cache`,
		`apiVersion: v1, kind: Pod, expr: "true", namespace: "*"`:         `namespace: "*" is not a namespace; give the name of one, or leave it out for all`,
		`apiVersion: v1, kind: Deployment, expr: "true"`:                  "kind: \"Deployment\" is not a kind of that apiVersion; take both from `kubectl api-resources`",
		`apiVersion: longhorn.io/v1beta2, kind: "", expr: "true"`:         `kind: "" is not a kind; give it as an object's manifest does, such as CephCluster`,
		`apiVersion: longhorn.io, kind: Volume, expr: "true"`:             `apiVersion: "longhorn.io" is not an API version; give one such as v1 or ceph.rook.io/v1`,
		`apiVersion: v1, kind: Pod, expr: "object.ready", timeout: "ten"`: `timeout: "ten" is not a duration above zero; give one such as 90s, 10m or 1h30m`,
	} {
		list := `checks: [{apiVersion: example.com/v1, kind: Pool, expr: "object.ready"}, {` + fields + `}]`
		in := inputsOf(t, `rollout: {`+list+`}`)
		readSpec(in, "")
		require.EqualError(t, in.Faults().Err(), "rollout.checks[1]."+want)

		in = inputsOf(t, list)
		readHealthGate(in)
		require.EqualError(t, in.Faults().Err(), "checks[1]."+want)
	}
}

func TestASecretExpressionIsNotQuotedAndAnUnknownOneIsNoFault(t *testing.T) {
	read := func(expr property.Value) (secret bool, err error) {
		check := property.New(map[string]property.Value{"apiVersion": property.New("v1"), "kind": property.New("Secret"), "expr": expr})
		in := inferx.NewInput(property.NewMap(map[string]property.Value{"checks": property.New([]property.Value{check})}))
		secret = readChecks(in.Get("checks"))[0].Secret
		return secret, in.Faults().Err()
	}
	secret, err := read(property.New("object.data.key == swordfish").WithSecret(true))
	require.True(t, secret)
	require.EqualError(t, err, "checks[0].expr: it does not compile to a boolean; it is secret, so give it as plain text to see why")

	_, err = read(property.New(property.Computed))
	require.NoError(t, err)
}
