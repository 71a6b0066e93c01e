package hetzner

import (
	"cmp"
	"fmt"
	"net/http"
)

// A Code is one of the API's error codes. Any string is one.
type Code string

// The codes that most routes share.
const (
	Conflict            Code = "conflict"
	Forbidden           Code = "forbidden"
	InvalidInput        Code = "invalid_input"
	JSONError           Code = "json_error"
	Locked              Code = "locked"
	NotFound            Code = "not_found"
	Protected           Code = "protected"
	RateLimitExceeded   Code = "rate_limit_exceeded"
	LimitExceeded       Code = "resource_limit_exceeded"
	ResourceUnavailable Code = "resource_unavailable"
	ServerError         Code = "server_error"
	Timeout             Code = "timeout"
	Unauthorized        Code = "unauthorized"
	Unavailable         Code = "unavailable"
	UniquenessError     Code = "uniqueness_error"
)

var statuses = map[Code]int{
	JSONError:    http.StatusBadRequest,
	Unauthorized: http.StatusUnauthorized,
	Forbidden:    http.StatusForbidden, LimitExceeded: http.StatusForbidden, "maintenance": http.StatusForbidden,
	NotFound: http.StatusNotFound,
	Conflict: http.StatusConflict, UniquenessError: http.StatusConflict,
	"deprecated_api_endpoint": http.StatusGone,
	ResourceUnavailable:       http.StatusPreconditionFailed,
	Locked:                    http.StatusLocked, Protected: http.StatusLocked,
	RateLimitExceeded: http.StatusTooManyRequests,
	ServerError:       http.StatusInternalServerError,
	"bad_gateway":     http.StatusBadGateway,
	Unavailable:       http.StatusServiceUnavailable,
	Timeout:           http.StatusGatewayTimeout,
}

type apiError struct {
	Code    Code   `json:"code"`
	Message string `json:"message"`
	Details any    `json:"details"`
}

func (e *apiError) Error() string { return fmt.Sprintf("%s (%s)", e.Message, e.Code) }

func (e *apiError) status() int { return cmp.Or(statuses[e.Code], http.StatusUnprocessableEntity) }

func failure(code Code, format string, args ...any) error {
	return &apiError{Code: code, Message: fmt.Sprintf(format, args...), Details: reply{}}
}

func invalid(field, format string, args ...any) error {
	return &apiError{
		Code: InvalidInput, Message: fmt.Sprintf("invalid input in field '%s'", field),
		Details: reply{"fields": []reply{{"name": field, "messages": []string{fmt.Sprintf(format, args...)}}}},
	}
}

func notUnique(field, message string) error {
	return &apiError{Code: UniquenessError, Message: message, Details: reply{"fields": []reply{{"name": field}}}}
}

func overLimit(limit, message string) error {
	return &apiError{Code: LimitExceeded, Message: message, Details: reply{"limits": []reply{{"name": limit}}}}
}
