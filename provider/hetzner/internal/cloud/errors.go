package cloud

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"

	"github.com/hetznercloud/hcloud-go/v2/hcloud"
)

var errNoToken = errors.New("there is no Hetzner Cloud API token; set HCLOUD_TOKEN, or run `pulumi config set --secret talos-native:hcloudToken`")

// codeOf is Hetzner's code for a refused request or a failed action.
func codeOf(err error) hcloud.ErrorCode {
	var refused hcloud.Error
	var failed hcloud.ActionError
	switch {
	case errors.As(err, &refused):
		return refused.Code
	case errors.As(err, &failed):
		return hcloud.ErrorCode(failed.Code)
	}
	return ""
}

func is(err error, codes ...hcloud.ErrorCode) bool { return slices.Contains(codes, codeOf(err)) }

// unless drops an error which says that the work is already done.
func unless(err error, codes ...hcloud.ErrorCode) error {
	if is(err, codes...) {
		return nil
	}
	return err
}

func noCapacity(err error) bool {
	return is(err, hcloud.ErrorCodeResourceUnavailable, hcloud.ErrorCodePlacementError)
}

// inDoubt reports whether a call may have worked, or may work next time.
func inDoubt(err error) bool {
	if errors.Is(err, errNoToken) || errors.Is(err, context.Canceled) || errors.As(err, new(explained)) {
		return false
	}
	return errors.As(err, new(*url.Error)) || errors.Is(err, hcloud.ErrStatusCode) || is(err,
		hcloud.ErrorCodeTimeout, hcloud.ErrorCodeBadGateway, hcloud.ErrorCodeServerError, hcloud.ErrorCodeServiceError, "unavailable",
		hcloud.ErrorCodeUniquenessError)
}

// explained is an error that has had its tries, and has its remedy.
type explained struct{ error }

func (e explained) Unwrap() error { return e.error }

// explain words a failure for an operator.
func explain(what string, err error) error {
	switch {
	case err == nil:
		return nil
	case errors.Is(err, errNoToken):
		return explained{errNoToken}
	case errors.As(err, new(explained)):
		return fmt.Errorf("%s: %w", what, err)
	}
	return explained{fmt.Errorf("%s: %w%s", what, err, remedy(err))}
}

func remedy(err error) string {
	var refused hcloud.Error
	switch {
	case is(err, hcloud.ErrorCodeUnauthorized):
		return ". Hetzner does not know the token; check hcloudToken or HCLOUD_TOKEN"
	case is(err, hcloud.ErrorCodeForbidden, "token_readonly"):
		return ". The token is read-only or lacks access; give hcloudToken or HCLOUD_TOKEN one with Read & Write permission"
	case is(err, hcloud.ErrorCodeResourceLimitExceeded):
		return ". The account has reached a limit; ask Hetzner to raise it or declare less, then run `pulumi up` again"
	case noCapacity(err):
		return ". Hetzner has no capacity for it now; run `pulumi up` later to resume, or choose another serverType or location"
	case is(err, hcloud.ErrorCodeRateLimitExceeded):
		return ". Something else is using up the project's 3,600 requests an hour; try again later"
	case is(err, hcloud.ErrorCodeProtected):
		return ". Turn off its protection in the Hetzner Console, then try again"
	case errors.Is(err, ErrGone):
		return ". Run `pulumi up --refresh` to make it again"
	case errors.As(err, &refused):
		details, _ := refused.Details.(hcloud.ErrorDetailsInvalidInput)
		var text strings.Builder
		for _, field := range details.Fields {
			fmt.Fprintf(&text, "; %s: %s", field.Name, strings.Join(field.Messages, ", "))
		}
		return text.String()
	}
	return ""
}
