package render

import (
	"cmp"
	"fmt"
	"reflect"
	"slices"

	"github.com/siderolabs/talos/pkg/machinery/config/config"
	"github.com/siderolabs/talos/pkg/machinery/config/types/network"
	"github.com/siderolabs/talos/pkg/machinery/config/types/v1alpha1"
	"github.com/siderolabs/talos/pkg/machinery/nethelpers"
)

// naming follows the two ways in which patches name a machine, the old field
// and the HostnameConfig document. Talos refuses a config that has both.
type naming struct {
	node            string
	field, document setting
	// automatic is the last patch that leaves the name to the machine.
	automatic *patch
}

// setting is a value and the patch that last changed it.
type setting struct {
	value string
	by    *patch
}

func (s *setting) observe(value string, p *patch) {
	if value != s.value {
		*s = setting{value, p}
	}
}

func hostnameDocument(d *draft) *network.HostnameConfigV1Alpha1 {
	document, _ := d.find(hostnameKind).(*network.HostnameConfigV1Alpha1)
	return document
}

//nolint:staticcheck // The old field is deprecated, and patches still use it.
func oldHostname(d *draft) *string {
	return &orZero(d.main.MachineConfig.MachineNetwork).NetworkHostname
}

func (n *naming) observe(d *draft, p *patch) {
	n.field.observe(*oldHostname(d), p)
	n.document.observe(orZero(hostnameDocument(d)).ConfigHostname, p)
	if slices.ContainsFunc(p.sets, func(at path) bool { return at.under(hostnameKind + ".auto") }) ||
		slices.ContainsFunc(p.removes, func(at path) bool { return len(at) == 1 && at.under(hostnameKind) }) {
		n.automatic = p
	}
}

// settle leaves one name in the config: the input's, a patch's, or else the
// fallback, unless a patch leaves the choice to the machine.
func (n *naming) settle(d *draft, input, inputPath, fallback string) error {
	err := n.conflict(d, input, inputPath)
	name := cmp.Or(input, n.field.value, n.document.value)
	if name == "" && n.automatic == nil {
		name = fallback
	}
	if name != "" {
		setHostname(d, name)
	}
	return err
}

func (n *naming) conflict(d *draft, input, inputPath string) error {
	old, current := n.field, n.document
	if old.value != "" && current.value != "" && old.value != current.value {
		return nodeFault(current.by.Path, n.node, fmt.Sprintf("it sets HostnameConfig.hostname to %s, but %s sets machine.network.hostname to %s; keep one of the two",
			current.by.quote(current.value), old.by.Path, old.by.quote(old.value)))
	}
	named := cmp.Or(old.value, current.value)
	switch by := cmp.Or(current.by, old.by); {
	case input == "" || input == named:
	case old.value != "":
		return nodeFault(old.by.Path, n.node, mustBe("machine.network.hostname", inputPath, input)(named, old.by))
	case named != "":
		return nodeFault(by.Path, n.node, mustBe("HostnameConfig.hostname", inputPath, input)(named, by))
	case n.automatic != nil && orZero(hostnameDocument(d)).AutoHostname() == nethelpers.AutoHostnameKindStable:
		return nodeFault(n.automatic.Path, n.node, fmt.Sprintf("it has the machine choose its name, with HostnameConfig.auto, but %s is %q; keep one of the two", inputPath, input))
	}
	return nil
}

//nolint:staticcheck // A config from before Talos 1.12 has only the deprecated fields.
func setHostname(d *draft, name string) {
	m := d.main.MachineConfig
	d.remove(hostnameKind)
	// Talos refuses the document beside this feature, and dropping the feature
	// would cost a reboot. Only a config for a Talos before 1.12, which has no such
	// document, names RBAC.
	if features := orZero(m.MachineFeatures); *orZero(features.StableHostname) || features.RBAC != nil {
		ensure(&m.MachineNetwork).NetworkHostname = name
		return
	}
	if *oldHostname(d) = ""; reflect.DeepEqual(m.MachineNetwork, &v1alpha1.NetworkConfig{}) {
		m.MachineNetwork = nil
	}
	document := network.NewHostnameConfigV1Alpha1()
	document.ConfigAuto, document.ConfigHostname = new(nethelpers.AutoHostnameKindOff), name
	d.documents = slices.Insert(d.documents, 0, config.Document(document))
}
