package controllers

import (
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/talos-native/pulumi-talos-native/provider/internal/kube"
)

func TestTheVolumeDriverNeitherTakesOverAnotherNorLocksDataAway(t *testing.T) {
	ours := &storagev1.CSIDriver{ObjectMeta: metav1.ObjectMeta{Labels: map[string]string{managerLabel: manager}}}
	holding := func(driver *storagev1.CSIDriver, phase corev1.PersistentVolumePhase, secret string) kube.Storage {
		volume := corev1.PersistentVolume{ObjectMeta: metav1.ObjectMeta{Name: "pv-1"}, Status: corev1.PersistentVolumeStatus{Phase: phase}}
		volume.Spec.ClaimRef = &corev1.ObjectReference{Namespace: "shop", Name: "data"}
		volume.Spec.CSI = &corev1.CSIPersistentVolumeSource{NodePublishSecretRef: &corev1.SecretReference{Namespace: "kube-system", Name: secret}}
		return kube.Storage{Driver: driver, Volumes: []corev1.PersistentVolume{volume}}
	}
	theirs := holding(&storagev1.CSIDriver{}, corev1.VolumeBound, "")
	plain, encrypted := holding(ours, corev1.VolumeBound, ""), holding(ours, corev1.VolumeReleased, passphraseSecret)

	for name, c := range map[string]struct {
		storage        kube.Storage
		held, declared string
		off            bool
		says           string
	}{
		"on, beside the user's driver":  {storage: theirs, says: "a CSIDriver csi.hetzner.cloud that this provider did not make"},
		"on, beside the user's class":   {storage: kube.Storage{Class: &storagev1.StorageClass{}}, says: "a StorageClass hcloud-volumes that"},
		"on, after the user's has gone": {storage: holding(nil, corev1.VolumeBound, "")},
		"off, beside the user's driver": {storage: theirs, off: true},
		"off, with a claim":             {storage: plain, off: true, says: "the volumes of shop/data"},
		"off, with a released volume":   {storage: holding(ours, corev1.VolumeReleased, ""), off: true},
		"off, with an encrypted one":    {storage: encrypted, held: "a", declared: "a", off: true, says: "only the present one opens pv-1"},
		"the same passphrase":           {storage: encrypted, held: "a", declared: "a"},
		"another passphrase":            {storage: encrypted, held: "a", declared: "b", says: "only the present one opens pv-1"},
		"no passphrase":                 {storage: encrypted, held: "a", says: "only the present one opens pv-1"},
		"a Secret that was lost":        {storage: encrypted, declared: "a"},
		"a passphrase that is unused":   {storage: plain, held: "a", declared: "b"},
	} {
		refusal := VolumeDriver{Passphrase: c.declared}.refusal(c.storage, c.held, !c.off)
		require.Equal(t, c.says == "", refusal == "", "%s: %s", name, refusal)
		require.Contains(t, refusal, c.says, name)
	}
}
