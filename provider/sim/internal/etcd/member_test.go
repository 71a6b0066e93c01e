package etcd

import (
	"context"
	"testing"

	"github.com/stretchr/testify/require"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

func TestACallThatPanicsFailsAlone(t *testing.T) {
	_, err := failAlone(t.Context(), nil, nil, func(context.Context, any) (any, error) { panic("no such member") })
	require.Equal(t, codes.Unavailable, status.Code(err))
	require.ErrorContains(t, err, "no such member")

	reply, err := failAlone(t.Context(), "status", nil, func(_ context.Context, request any) (any, error) { return request, nil })
	require.NoError(t, err)
	require.Equal(t, "status", reply)
}
