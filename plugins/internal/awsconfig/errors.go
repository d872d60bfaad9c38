package awsconfig

import (
	"errors"
	"fmt"
	"net/http"

	"github.com/aws/aws-sdk-go-v2/aws/retry"
	awshttp "github.com/aws/aws-sdk-go-v2/aws/transport/http"
	"github.com/aws/smithy-go"

	"github.com/chandler-storage/chandler/sdk"
)

// Code returns the error code in AWS's reply, or nothing if there was none.
func Code(err error) string {
	if api, ok := errors.AsType[smithy.APIError](err); ok {
		return api.ErrorCode()
	}
	return ""
}

// Classify gives an SDK error its kind: by the service's own codes, then as
// throttling or an outage. The rest, such as a denial, stay [sdk.Unknown].
func Classify(err error, kinds map[string]sdk.Kind) error {
	if err == nil {
		return nil
	}
	var status int
	if reply, ok := errors.AsType[*awshttp.ResponseError](err); ok {
		status = reply.HTTPStatusCode()
	}
	code := Code(err)
	kind, known := kinds[code]
	_, throttled := retry.DefaultThrottleErrorCodes[code]
	switch {
	case known:
	case throttled || status == http.StatusTooManyRequests:
		kind = sdk.Throttled
	case code == "" || status >= http.StatusInternalServerError:
		kind = sdk.Unavailable
	}
	call, isCall := errors.AsType[*smithy.OperationError](err)
	if api, ok := errors.AsType[smithy.APIError](err); ok && isCall {
		// Without the request's ID, which would make each repeat a new event.
		err = fmt.Errorf("%s: %w", call.Operation(), api)
	}
	return &sdk.Error{Kind: kind, Err: err}
}
