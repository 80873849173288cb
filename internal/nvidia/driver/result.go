package driver

// #include "calls.h"
import "C"

import "fmt"

// Result is one of the driver's error codes. Errors from the driver wrap one.
type Result int

// The results that callers tell apart.
const (
	ErrInvalidValue          Result = C.CUDA_ERROR_INVALID_VALUE
	ErrOutOfMemory           Result = C.CUDA_ERROR_OUT_OF_MEMORY
	ErrInvalidContext        Result = C.CUDA_ERROR_INVALID_CONTEXT
	ErrPeerAccessUnsupported Result = C.CUDA_ERROR_PEER_ACCESS_UNSUPPORTED
	ErrInvalidPTX            Result = C.CUDA_ERROR_INVALID_PTX
	ErrUnsupportedPTXVersion Result = C.CUDA_ERROR_UNSUPPORTED_PTX_VERSION
	ErrInvalidHandle         Result = C.CUDA_ERROR_INVALID_HANDLE
	ErrNotFound              Result = C.CUDA_ERROR_NOT_FOUND
	ErrCaptureUnsupported    Result = C.CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED
	ErrCaptureInvalidated    Result = C.CUDA_ERROR_STREAM_CAPTURE_INVALIDATED
	ErrCaptureIsolation      Result = C.CUDA_ERROR_STREAM_CAPTURE_ISOLATION
	ErrCapturedEvent         Result = C.CUDA_ERROR_CAPTURED_EVENT
)

// Error gives the driver's own description and name for the code.
func (r Result) Error() string {
	var name, text *C.char
	if C.baton_libcuda.cuGetErrorName == nil || C.baton_libcuda.cuGetErrorString == nil ||
		C.call_cuGetErrorName(C.CUresult(r), &name) != C.CUDA_SUCCESS ||
		C.call_cuGetErrorString(C.CUresult(r), &text) != C.CUDA_SUCCESS {
		return fmt.Sprintf("CUDA error %d", int(r))
	}
	return fmt.Sprintf("%s (%s)", C.GoString(text), C.GoString(name))
}

func check(call string, result C.CUresult) error {
	if result == C.CUDA_SUCCESS {
		return nil
	}
	return fmt.Errorf("%s: %w", call, Result(result))
}

// checkQuery is check for the calls that answer "not yet" with an error code.
func checkQuery(call string, result C.CUresult) (done bool, err error) {
	if result == C.CUDA_ERROR_NOT_READY {
		return false, nil
	}
	return result == C.CUDA_SUCCESS, check(call, result)
}
