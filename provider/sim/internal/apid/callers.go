package apid

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"net"
	"path"
	"slices"
	"strings"

	"github.com/siderolabs/talos/pkg/machinery/constants"
	"github.com/siderolabs/talos/pkg/machinery/role"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/metadata"
	grpcpeer "google.golang.org/grpc/peer"
	"google.golang.org/grpc/status"
)

// ErrNotAuthorized is the answer to a caller without the role.
var ErrNotAuthorized = status.Error(codes.PermissionDenied, "not authorized")

// Who besides an administrator may call what, by Name.
var (
	readerMethods = []string{
		"Containers", "Dmesg", "EtcdAlarmList", "EtcdMemberList", "EtcdStatus", "Events", "Hostname", "List", "Logs", "Memory", "ServiceList",
		"Version", "State.Get", "State.List", "State.Watch", "StorageService.Disks",
	}
	grants = map[role.Role][]string{
		// ApplyConfiguration is for maintenance mode; its handler checks again.
		role.Reader: append([]string{"ApplyConfiguration"}, readerMethods...),
		role.Operator: append([]string{
			"EtcdAlarmDisarm", "EtcdDefragment", "EtcdSnapshot", "ImagePull", "ImageService.Pull", "Reboot",
			"ServiceRestart", "Shutdown",
		}, readerMethods...),
		role.EtcdBackup: {"EtcdAlarmList", "EtcdMemberList", "EtcdSnapshot", "EtcdStatus"},
	}
)

// Name shortens a full method name: "Version", or "ImageService.Pull" outside
// the main service.
func Name(method string) string {
	service := strings.TrimPrefix(path.Ext(path.Dir(method)), ".")
	if service == "MachineService" {
		return path.Base(method)
	}
	return service + "." + path.Base(method)
}

// Authorize checks the caller's roles against a method's Name.
func Authorize(ctx context.Context, name string) error {
	if IsAdmin(ctx) {
		return nil
	}
	for granted, names := range grants {
		if rolesOf(ctx).Includes(granted) && slices.Contains(names, name) {
			return nil
		}
	}
	return ErrNotAuthorized
}

// IsAdmin reports whether the caller is an administrator.
func IsAdmin(ctx context.Context) bool { return rolesOf(ctx).Includes(role.Admin) }

// Endpoint is the address that the caller dialled, on whichever machine.
func Endpoint(ctx context.Context) string {
	if from := metadata.ValueFromIncomingContext(ctx, "proxyfrom"); len(from) > 0 {
		return from[0]
	}
	caller, _ := grpcpeer.FromContext(ctx)
	host, _, _ := net.SplitHostPort(caller.LocalAddr.String())
	return host
}

// OnlyClientAuth refuses a client certificate that is good for anything else,
// so that a worker's server certificate is no credential.
func OnlyClientAuth(state tls.ConnectionState) error {
	leaf := state.PeerCertificates[0]
	if !leaf.IsCA && !slices.Equal(leaf.ExtKeyUsage, []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth}) {
		return fmt.Errorf("certificate %q is missing the client auth extended key usage", leaf.Subject)
	}
	return nil
}

type rolesKey struct{}

func rolesOf(ctx context.Context) role.Set {
	roles, _ := ctx.Value(rolesKey{}).(role.Set)
	return roles
}

func withRoles(ctx context.Context, maintenance bool) context.Context {
	if maintenance {
		return context.WithValue(ctx, rolesKey{}, role.MakeSet(role.Reader))
	}

	caller, _ := grpcpeer.FromContext(ctx)
	info, _ := caller.AuthInfo.(credentials.TLSInfo)
	roles, _ := role.Parse(info.State.PeerCertificates[0].Subject.Organization)

	forwarded := metadata.ValueFromIncomingContext(ctx, constants.APIAuthzRoleMetadataKey)
	if roles.Includes(role.Impersonator) && len(forwarded) > 0 {
		roles, _ = role.Parse(forwarded)
	}
	return context.WithValue(ctx, rolesKey{}, roles)
}
