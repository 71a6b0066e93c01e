package pki

import (
	"cmp"
	"crypto/rand"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	talosx509 "github.com/siderolabs/crypto/x509"
	"github.com/siderolabs/talos/pkg/machinery/config"
	"github.com/siderolabs/talos/pkg/machinery/config/generate/secrets"

	"github.com/talos-native/pulumi-talos-native/provider/internal/cluster"
)

// Rotations holds every value that a cluster's replaceable secrets have had, oldest
// first. A list is empty until its secret is first replaced. The other secrets have
// no list: stored data is encrypted or signed with them, or Talos takes only one.
type Rotations struct {
	Talos      []ca     `json:"talos,omitempty"`
	Kubernetes []ca     `json:"kubernetes,omitempty"`
	Tokens     []tokens `json:"tokens,omitempty"`
	// Triggers are the last for which new values were drawn.
	Triggers Triggers `json:"triggers,omitzero"`
}

// Triggers each ask for a new secret by taking a new value.
type Triggers struct {
	TalosCA      string `json:"talosCa,omitempty"`
	KubernetesCA string `json:"kubernetesCa,omitempty"`
	Tokens       string `json:"tokens,omitempty"`
}

// Over fills in the triggers that are not set from earlier ones.
func (t Triggers) Over(earlier Triggers) Triggers {
	return Triggers{cmp.Or(t.TalosCA, earlier.TalosCA), cmp.Or(t.KubernetesCA, earlier.KubernetesCA), cmp.Or(t.Tokens, earlier.Tokens)}
}

// ca is a certificate and its key, in PEM.
type ca struct {
	Crt string `json:"crt"`
	Key string `json:"key"`
}

func caOf(pair *talosx509.PEMEncodedCertificateAndKey) ca {
	return ca{string(pair.Crt), string(pair.Key)}
}

func (c ca) pair() *talosx509.PEMEncodedCertificateAndKey {
	return &talosx509.PEMEncodedCertificateAndKey{Crt: []byte(c.Crt), Key: []byte(c.Key)}
}

func (c ca) id() string { return CAID([]byte(c.Crt)) }

// CAID names the CA of a certificate in PEM. It is empty for any other text.
func CAID(certificate []byte) string {
	if block, _ := pem.Decode(certificate); block != nil {
		return cluster.CAID(block.Bytes)
	}
	return ""
}

type tokens struct {
	Machine   string `json:"machine"`
	Bootstrap string `json:"bootstrap"`
}

func (t tokens) id() string { return cluster.TokensID(t.Machine, t.Bootstrap) }

func (s *Secrets) tokens() tokens {
	return tokens{s.bundle.TrustdInfo.Token, s.bundle.Secrets.BootstrapToken}
}

// replaceable is a value in a list of Rotations.
type replaceable interface{ id() string }

func indexOf[T replaceable](list []T, id string) int {
	return slices.IndexFunc(list, func(value T) bool { return value.id() == id })
}

// extend adds the values that a list lacks, to a copy of it.
func extend[T replaceable](list []T, values ...T) []T {
	list = slices.Clip(list)
	for _, value := range values {
		if indexOf(list, value.id()) < 0 {
			list = append(list, value)
		}
	}
	return list
}

// merge adds the values that a list lacks, each ahead of what follows it in the later list.
func merge[T replaceable](list, later []T) []T {
	list = slices.Clone(list)
	at := len(list)
	for _, value := range slices.Backward(later) {
		if i := indexOf(list, value.id()); i >= 0 {
			at = i
		} else {
			list = slices.Insert(list, at, value)
		}
	}
	return list
}

// ParseRotations reads what Encode wrote. The empty text holds none.
func ParseRotations(text string) (rotations Rotations, err error) {
	if text != "" && json.Unmarshal([]byte(text), &rotations) != nil {
		return Rotations{}, errors.New("the rotated secrets in state are damaged; import an earlier export of the stack")
	}
	return rotations, nil
}

// Encode gives the stored form, which is secret. It is empty if there is nothing to store.
func (r Rotations) Encode() string {
	// Strings and lists of them always encode.
	data, _ := json.Marshal(r)
	if string(data) == "{}" {
		return ""
	}
	return string(data)
}

// String keeps the secrets out of a message that prints them by mistake.
func (r Rotations) String() string { return "rotated secrets" }

// Then adds what a later copy holds beyond this one.
func (r Rotations) Then(later Rotations) Rotations {
	return Rotations{
		Talos: merge(r.Talos, later.Talos), Kubernetes: merge(r.Kubernetes, later.Kubernetes), Tokens: extend(r.Tokens, later.Tokens...),
		Triggers: later.Triggers.Over(r.Triggers),
	}
}

// Draw adds a random value for each trigger that is set and new. first holds the
// values of the secrets that have never been replaced.
func (r Rotations) Draw(first *Secrets, triggers Triggers, now time.Time) (Rotations, error) {
	before := r.Triggers
	r.Triggers = triggers.Over(before)
	var talosErr, kubernetesErr error
	if r.Triggers.TalosCA != before.TalosCA {
		r.Talos, talosErr = drawCA(orFirst(r.Talos, caOf(first.bundle.Certs.OS)), first.ClusterID(), now, secrets.NewTalosCA)
	}
	if r.Triggers.KubernetesCA != before.KubernetesCA {
		r.Kubernetes, kubernetesErr = drawCA(orFirst(r.Kubernetes, caOf(first.bundle.Certs.K8s)), first.ClusterID(), now, func(start time.Time) (*talosx509.CertificateAuthority, error) {
			return secrets.NewKubernetesCA(start, config.TalosVersionCurrent)
		})
	}
	if r.Triggers.Tokens != before.Tokens {
		r.Tokens = extend(orFirst(r.Tokens, first.tokens()), tokens{drawToken(), drawToken()})
	}
	if err := errors.Join(talosErr, kubernetesErr); err != nil {
		return Rotations{}, fmt.Errorf("generate a new CA: %w", err)
	}
	return r, nil
}

func orFirst[T replaceable](list []T, first T) []T {
	if len(list) == 0 {
		return []T{first}
	}
	return list
}

// drawToken has the form of a bootstrap token. The part before the dot names its
// Secret, which Talos creates and never updates, so that part must be new too.
func drawToken() string {
	text := strings.ToLower(rand.Text())
	return text[:6] + "." + text[6:22]
}

// drawCA adds a CA as Talos makes them, but for two things. It starts after the last
// one, so that Take can tell which is newer. And it names its cluster, so that a run
// which has never heard of it can tell its machines from a stranger's.
func drawCA(list []ca, clusterID string, now time.Time, generate func(time.Time) (*talosx509.CertificateAuthority, error)) ([]ca, error) {
	last, err := parseCertificate([]byte(list[len(list)-1].Crt))
	if err != nil {
		return nil, err
	}
	start := now.Add(-caBackdate)
	if !start.Truncate(time.Second).After(last.NotBefore) {
		start = last.NotBefore.Add(time.Second)
	}
	made, err := generate(start)
	if err != nil {
		return nil, err
	}
	template, key, err := parsePair(made.CrtPEM, made.KeyPEM)
	if err != nil {
		return nil, err
	}
	template.RawSubject, template.Subject.OrganizationalUnit = nil, []string{clusterID}
	der, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	if err != nil {
		return nil, err
	}
	return extend(list, ca{string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der})), string(made.KeyPEM)}), nil
}

// Take adds the CAs and tokens of a bundle that the cluster has never had, as after
// a rotation with talosctl. Those that it has had are passed over, so an earlier
// bundle takes nothing back. Both must be of the same cluster.
func (r Rotations) Take(first, given *Secrets) (Rotations, error) {
	var talosErr, kubernetesErr error
	r.Talos, talosErr = takeCA(r.Talos, caOf(first.bundle.Certs.OS), caOf(given.bundle.Certs.OS), given.talos)
	r.Kubernetes, kubernetesErr = takeCA(r.Kubernetes, caOf(first.bundle.Certs.K8s), caOf(given.bundle.Certs.K8s), given.kubernetes)
	if given.tokens() != first.tokens() {
		r.Tokens = extend(orFirst(r.Tokens, first.tokens()), given.tokens())
	}
	return r, cmp.Or(talosErr, kubernetesErr)
}

func takeCA(list []ca, first, given ca, loaded *authority) ([]ca, error) {
	known := orFirst(list, first)
	if given.id() == first.id() || indexOf(known, given.id()) >= 0 {
		return list, nil
	}
	// A trigger may have drawn a CA since talosctl made this one, which the machines still
	// have. It goes in by its age, so it is reached and then replaced, and never the newest.
	for i, earlier := range slices.Backward(known) {
		certificate, err := parseCertificate([]byte(earlier.Crt))
		if err != nil {
			return nil, err
		}
		if !loaded.cert.NotBefore.Before(certificate.NotBefore) {
			return slices.Insert(slices.Clone(known), i+1, given), nil
		}
	}
	// It may be the very one that leaked before this stack took the cluster over.
	return nil, fmt.Errorf("its %s CA is older than the cluster's, and a CA is never taken back; give the cluster's present secrets, or leave the input out", loaded.name)
}
