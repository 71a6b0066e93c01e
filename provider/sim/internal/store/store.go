// Package store holds one machine's COSI resources, and serves them under
// Talos's access rules.
package store

import (
	"context"
	"errors"
	"reflect"
	"strings"

	cosiapi "github.com/cosi-project/runtime/api/v1alpha1"
	"github.com/cosi-project/runtime/pkg/resource"
	"github.com/cosi-project/runtime/pkg/resource/meta"
	"github.com/cosi-project/runtime/pkg/safe"
	"github.com/cosi-project/runtime/pkg/state"
	"github.com/cosi-project/runtime/pkg/state/impl/inmem"
	"github.com/cosi-project/runtime/pkg/state/impl/namespaced"
	"github.com/cosi-project/runtime/pkg/state/protobuf/server"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

type key struct {
	kind resource.Type
	id   resource.ID
}

// Store is the resources of one boot. Publish and Version are not safe for
// concurrent use; State and Server are.
type Store struct {
	state     state.State
	published map[key]resource.Resource
}

// New returns a store that holds only the definitions.
func New() *Store {
	build := inmem.NewStateWithOptions(inmem.WithHistoryInitialCapacity(8), inmem.WithHistoryGap(2))

	return &Store{
		published: map[key]resource.Resource{},
		state: state.WrapCore(namespaced.NewState(func(namespace resource.Namespace) state.CoreState {
			if namespace == meta.NamespaceName {
				return definitions()
			}
			return build(namespace)
		})),
	}
}

// State gives unrestricted access.
func (s *Store) State() state.State { return s.state }

// Publish makes these the store's resources. Watchers hear only of differences.
func (s *Store) Publish(resources []resource.Resource) error {
	ctx := context.Background()

	var errs []error
	next := make(map[key]resource.Resource, len(resources))
	for _, r := range resources {
		k := key{r.Metadata().Type(), r.Metadata().ID()}
		if _, repeated := next[k]; repeated {
			continue
		}

		switch old, ok := s.published[k]; {
		case !ok:
			errs = append(errs, s.state.Create(ctx, r, state.WithCreateOwner(r.Metadata().Owner())))
		case reflect.DeepEqual(old.Spec(), r.Spec()):
			r = old
		default:
			r.Metadata().SetVersion(old.Metadata().Version())
			errs = append(errs, s.state.Update(ctx, r, state.WithUpdateOwner(r.Metadata().Owner())))
		}
		next[k] = r
	}

	for k, old := range s.published {
		if _, ok := next[k]; !ok {
			errs = append(errs, s.state.Destroy(ctx, old.Metadata(), state.WithDestroyOwner(old.Metadata().Owner())))
		}
	}
	s.published = next
	return errors.Join(errs...)
}

// Version is a resource's version, or empty if there is no such resource.
func (s *Store) Version(kind resource.Type, id resource.ID) string {
	if r, ok := s.published[key{kind, id}]; ok {
		return r.Metadata().Version().String()
	}
	return ""
}

// Server is the read-only API. Sensitive types need an administrator.
func (s *Store) Server(isAdmin func(context.Context) bool) cosiapi.StateServer {
	return server.NewState(state.Filter(s.state, func(ctx context.Context, access state.Access) error {
		if !access.Verb.Readonly() {
			return status.Error(codes.PermissionDenied, "write access is not allowed")
		}
		definition, err := safe.StateGetByID[*meta.ResourceDefinition](ctx, s.state, strings.ToLower(access.ResourceType))
		if err != nil {
			return status.Errorf(codes.PermissionDenied, "resource type %q is not supported", access.ResourceType)
		}
		if definition.TypedSpec().Sensitivity == meta.Sensitive && !isAdmin(ctx) {
			return status.Error(codes.PermissionDenied, "not authorized")
		}
		if _, err := safe.StateGetByID[*meta.Namespace](ctx, s.state, access.ResourceNamespace); err != nil {
			return status.Errorf(codes.PermissionDenied, "namespace %q is not supported", access.ResourceNamespace)
		}
		return nil
	}))
}
