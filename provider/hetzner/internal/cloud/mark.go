package cloud

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"time"

	"github.com/hetznercloud/hcloud-go/v2/hcloud"

	"github.com/talos-native/pulumi-talos-native/provider/internal/cluster"
	"github.com/talos-native/pulumi-talos-native/provider/internal/safely"
)

const (
	ownerLabel = cluster.AnnotationPrefix + "owner"
	tokenLabel = cluster.AnnotationPrefix + "token"
	roleLabel  = cluster.AnnotationPrefix + "role"
)

// Ref names an object in the cloud, and says whose it is.
type Ref struct {
	// ID is zero until the object is known to exist.
	ID   int64
	Name string
	// Owner stands for the cluster. Token is drawn by the resource's Create, which
	// retakes an object of its owner; a Delete leaves one with another token.
	Owner, Token string
}

func (r Ref) labels() map[string]string {
	return map[string]string{ownerLabel: r.Owner, tokenLabel: r.Token}
}

// marks reports whether an object is the reference's to delete.
func (r Ref) marks(labels map[string]string) bool {
	return labels[ownerLabel] == r.Owner && labels[tokenLabel] == r.Token && cmp.Or(labels[formerTokenLabel], r.Token) == r.Token
}

func ownedBy(owner string) string { return ownerLabel + "=" + owner }

// ErrGone means that Hetzner says that the object does not exist.
var ErrGone = errors.New("it no longer exists")

// object is what all kinds have in common.
type object struct {
	id     int64
	name   string
	labels map[string]string
}

// kind is how one kind of object is found, marked and deleted.
type kind[T any] struct {
	noun    string
	object  func(*T) object
	byID    func(context.Context, int64) (*T, *hcloud.Response, error)
	byName  func(context.Context, string) (*T, *hcloud.Response, error)
	list    func(context.Context, hcloud.ListOpts) ([]*T, error)
	relabel func(context.Context, *T, map[string]string) error
	remove  func(context.Context, *T) error
}

// find gives nil if there is no such object. The ID goes first, since a name
// can be edited in the console.
func (k kind[T]) find(ctx context.Context, ref Ref) (found *T, err error) {
	if ref.ID != 0 {
		found, _, err = k.byID(ctx, ref.ID)
	}
	if found == nil && err == nil {
		found, _, err = k.byName(ctx, ref.Name)
	}
	return found, err
}

// read serves a refresh. Another's object under our name counts as none.
func (k kind[T]) read(ctx context.Context, ref Ref) (*T, error) {
	found, err := k.find(ctx, ref)
	if err != nil {
		return nil, explain("read "+k.noun+" "+ref.Name, err)
	}
	if found == nil || k.object(found).id != ref.ID && k.object(found).labels[ownerLabel] != ref.Owner {
		return nil, ErrGone
	}
	return found, nil
}

// ensure finds the object or else creates it, and then has adjust bring it up
// to date. It sets ref.ID if the object exists, even when it fails.
func (k kind[T]) ensure(ctx context.Context, ref *Ref, create func() (*T, error), adjust func(*T) error) error {
	attempted := false
	err := converge(ctx, "set up "+k.noun+" "+ref.Name, func() error {
		found, err := k.find(ctx, *ref)
		if err == nil && found != nil {
			err = k.retake(ctx, ref, found)
		} else if err == nil {
			attempted = true
			if found, err = create(); found != nil {
				ref.ID = k.object(found).id
			}
		}
		if err != nil || adjust == nil {
			return err
		}
		return adjust(found)
	})
	if err != nil && attempted {
		ctx, cancel := afterwards(ctx, time.Minute)
		defer cancel()
		if found, err := k.read(ctx, *ref); err == nil {
			ref.ID = k.object(found).id
		} else if errors.Is(err, ErrGone) {
			ref.ID = 0
		}
	}
	return err
}

func (k kind[T]) retake(ctx context.Context, ref *Ref, found *T) error {
	seen := k.object(found)
	if seen.id != ref.ID && seen.labels[ownerLabel] != ref.Owner {
		return fmt.Errorf("the project has another %s of that name (ID %d) without this cluster's label %s; rename or delete that one", k.noun, seen.id, ownedBy(ref.Owner))
	}
	if !ref.marks(seen.labels) {
		if err := k.relabel(ctx, found, merged(seen.labels, ref.labels())); err != nil {
			return err
		}
	}
	ref.ID = seen.id
	return nil
}

// ErrKept is what a Guard returns to keep an object without failing.
var ErrKept = errors.New("it is kept")

// delete removes the object if it still bears the mark, and if guard, which may
// be nil, has no objection.
func (k kind[T]) delete(ctx context.Context, ref Ref, guard func(*T) error) error {
	return converge(ctx, "delete "+k.noun+" "+ref.Name, func() error {
		found, err := k.find(ctx, ref)
		if err != nil || found == nil || !ref.marks(k.object(found).labels) {
			return err
		}
		if guard != nil {
			if err := guard(found); err != nil {
				return err
			}
		}
		return unless(k.remove(ctx, found), hcloud.ErrorCodeNotFound)
	})
}

// sweep removes every object that bears the owner's label.
func (k kind[T]) sweep(ctx context.Context, owner string) error {
	all, err := k.list(ctx, labelled(ownedBy(owner)))
	if err != nil {
		return explain("list each "+k.noun+" of the cluster", err)
	}
	return k.removeAll(ctx, all)
}

func (k kind[T]) removeAll(ctx context.Context, all []*T) error {
	outcomes := make(chan error)
	for _, found := range all {
		go func() {
			outcomes <- converge(ctx, "delete "+k.noun+" "+k.object(found).name, func() error {
				return unless(safely.Call(func() error { return k.remove(ctx, found) }), hcloud.ErrorCodeNotFound)
			})
		}()
	}
	errs := make([]error, len(all))
	for i := range errs {
		errs[i] = <-outcomes
	}
	return errors.Join(errs...)
}

func merged(base, over map[string]string) map[string]string {
	labels := map[string]string{}
	maps.Copy(labels, base)
	maps.Copy(labels, over)
	return labels
}

// errorOf reduces a call's results to its error.
func errorOf[T any](_ T, _ *hcloud.Response, err error) error { return err }

func outcomeOf(_ *hcloud.Response, err error) error { return err }
