// Package nvml owns Baton's use of NVML: a GPU's metrics, the faults that
// take it out of service, and the inventory of a host.
//
// [Open] the library, [Library.Watch] a GPU, and close the library last. All
// methods are safe for concurrent use, and harmless after Close.
//
// go-nvml leaves its symbols to the dynamic linker, so calling one that is not
// loaded ends the process. Every call therefore goes through [Library.call].
package nvml

import (
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/NVIDIA/go-nvml/pkg/nvml"
)

// patience bounds a wait for NVML, whose calls can hang on a GPU that is failing.
const patience = 2 * time.Second

// ErrNotInstalled means that the host has no NVML, which comes with the driver.
var ErrNotInstalled = errors.New("libnvidia-ml.so.1 was not found")

var errClosed = errors.New("NVML is closed")

// Library is an initialized NVML.
type Library struct {
	api nvml.Interface
	// mu is held to read during each call, so that Close cannot unload its code.
	mu     sync.RWMutex
	closed bool
}

// Open loads and initializes NVML.
func Open() (*Library, error) { return open(nvml.New()) }

func open(api nvml.Interface) (*Library, error) {
	switch status := api.Init(); status {
	case nvml.SUCCESS:
		return &Library{api: api}, nil
	case nvml.ERROR_LIBRARY_NOT_FOUND:
		return nil, ErrNotInstalled
	default:
		return nil, newCallError("nvmlInit", status)
	}
}

// Close shuts NVML down. It does not wait long for a call that hangs.
func (l *Library) Close() {
	done := make(chan struct{})
	go func() {
		defer close(done)
		l.mu.Lock()
		defer l.mu.Unlock()
		if !l.closed {
			l.closed = true
			_ = l.api.Shutdown() // nothing can be done about a failure
		}
	}()
	select {
	case <-done:
	case <-time.After(patience):
	}
}

// call runs f, which calls symbol, if the library is open and has that symbol.
// Where go-nvml picks among versions of a function, symbol is the oldest.
func (l *Library) call(symbol string, f func() nvml.Return) error {
	l.mu.RLock()
	defer l.mu.RUnlock()
	if l.closed {
		return errClosed
	}
	if l.api.Extensions().LookupSymbol(symbol) != nil {
		return newCallError(symbol, nvml.ERROR_FUNCTION_NOT_FOUND)
	}
	if status := f(); status != nvml.SUCCESS {
		return newCallError(symbol, status)
	}
	return nil
}

// get is call for a function that gives a value.
func get[T any](l *Library, symbol string, f func() (T, nvml.Return)) (value T, err error) {
	err = l.call(symbol, func() (status nvml.Return) {
		value, status = f()
		return status
	})
	return value, err
}

// callError is worded at once, as the text of an nvml.Return is itself a call into NVML.
type callError struct {
	status nvml.Return
	text   string
}

func newCallError(symbol string, status nvml.Return) error {
	return &callError{status, fmt.Sprintf("%s: %v", symbol, status)}
}

func (e *callError) Error() string { return e.text }

func hasStatus(err error, status nvml.Return) bool {
	failed, ok := errors.AsType[*callError](err)
	return ok && failed.status == status
}
