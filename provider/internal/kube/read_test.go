package kube

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func TestALeaseIsJudgedByTheAPIServersClock(t *testing.T) {
	now := time.Now()
	lease := func(byServer, byNode time.Duration) *coordinationv1.Lease {
		return &coordinationv1.Lease{
			ObjectMeta: metav1.ObjectMeta{ManagedFields: []metav1.ManagedFieldsEntry{{Time: new(metav1.NewTime(now.Add(byServer)))}}},
			Spec:       coordinationv1.LeaseSpec{RenewTime: new(metav1.NewMicroTime(now.Add(byNode))), LeaseDurationSeconds: new(int32(40))},
		}
	}
	require.True(t, fresh(lease(-5*time.Second, -10*time.Minute), now), "the node's clock is behind")
	require.False(t, fresh(lease(-41*time.Second, 10*time.Minute), now), "the node's clock is ahead")
}
