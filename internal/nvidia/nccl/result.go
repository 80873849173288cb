package nccl

// #include "calls.h"
import "C"

import (
	"fmt"
	"strings"
)

// Result is one of NCCL's error codes. Errors from NCCL wrap one.
type Result int

// The results that callers tell apart.
const (
	ErrSystem          Result = C.ncclSystemError
	ErrInvalidArgument Result = C.ncclInvalidArgument
	ErrInvalidUsage    Result = C.ncclInvalidUsage
)

// Error is NCCL's description, without its advice to run again with a log.
func (r Result) Error() string {
	text, _, _ := strings.Cut(C.GoString(C.baton_nccl_error_string(C.ncclResult_t(r))), " (run with")
	return text
}

// check counts a call in progress as a success.
func check(call string, result C.ncclResult_t) error {
	if result == C.ncclSuccess || result == C.ncclInProgress {
		return nil
	}
	// The warning usually names the cause, but may be another communicator's.
	if warning := strings.Join(strings.Fields(C.GoString(C.baton_nccl_last_error())), " "); warning != "" {
		return fmt.Errorf("%s: %w (NCCL's last warning: %s)", call, Result(result), warning)
	}
	return fmt.Errorf("%s: %w", call, Result(result))
}
