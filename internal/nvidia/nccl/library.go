// Package nccl owns Baton's calls into NCCL: communicators of two ranks that
// send bytes from GPU to GPU. It opens libnccl at run time.
//
// One rank makes a [UniqueID] and gives it to the other, and both call
// [Library.Connect]. Then each [Comm.Send] meets the peer's next [Comm.Recv],
// which must be of the same size: there are no tags. Both only queue the
// transfer, so record an event on the stream to learn when it is done.
//
// A dead peer may raise no error, so wait for that event with a deadline, and
// when it passes call [Comm.Abort]. No call here outlasts its context.Context,
// but for the abort that follows a failed Connect.
package nccl

/*
#cgo CFLAGS: -O2
#cgo linux LDFLAGS: -ldl
#include "calls.h"
*/
import "C"

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"unsafe"

	"github.com/baton-serving/baton/internal/nvidia/driver"
)

// The reasons why [Load] fails.
var (
	ErrNoLibrary = errors.New("no NCCL")
	ErrTooOld    = errors.New("NCCL is too old")
)

// Version is an NCCL release: 10000*major + 100*minor + patch. Both ranks need the same.
type Version int

// MinimumVersion is the oldest release that Baton accepts.
const MinimumVersion Version = 21800

func (v Version) String() string {
	major := Version(10000)
	if v < major { // releases up to 2.8 have a digit less
		major = 1000
	}
	return fmt.Sprintf("%d.%d.%d", int(v/major), int(v%major/100), int(v%100))
}

// Library is NCCL, which stays loaded for the life of the process.
type Library struct {
	Version Version
	// Path is the library's file.
	Path string

	log *debugLog
	// turn is held while a transfer is queued, since NCCL forbids doing that for
	// two communicators at once.
	turn        chan struct{}
	failedJoins atomic.Int64
}

var loaded struct {
	sync.Mutex
	library *Library
}

// Load opens NCCL, or returns the copy already loaded. It needs no GPU.
func Load() (*Library, error) {
	loaded.Lock()
	defer loaded.Unlock()
	if loaded.library != nil {
		return loaded.library, nil
	}
	if value := os.Getenv("NCCL_COMM_BLOCKING"); value != "" && value != "0" {
		return nil, fmt.Errorf("NCCL_COMM_BLOCKING=%s would let a dead peer hang this process: unset it", value)
	}
	object, err := driver.LibNCCL.Open()
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrNoLibrary, err)
	}
	missing := C.baton_resolve_libnccl(object.Handle())
	version := Version(C.baton_nccl_version())
	if version != 0 && version < MinimumVersion {
		return nil, fmt.Errorf("%w: %s is %v, and Baton needs %v or later", ErrTooOld, object.Path, version, MinimumVersion)
	}
	if missing != nil {
		return nil, fmt.Errorf("%w: %s has no %s", ErrNoLibrary, object.Path, C.GoString(missing))
	}
	loaded.library = &Library{Version: version, Path: object.Path, log: openDebugLog(), turn: make(chan struct{}, 1)}
	return loaded.library, nil
}

// LogTail returns the last lines of NCCL's log, which are all that tells where it hangs.
func (l *Library) LogTail() string {
	const tailBytes = 4 << 10
	start := max(0, l.log.end()-tailBytes)
	tail := l.log.since(start)
	if start > 0 {
		_, tail, _ = strings.Cut(tail, "\n")
	}
	return tail
}

// UniqueID lets two ranks find each other, once.
type UniqueID [C.sizeof_ncclUniqueId]byte

// NewUniqueID opens a listener in this process, on the interface that NCCL picks
// or NCCL_SOCKET_IFNAME names. The listener and its thread end only once both
// ranks have reached it, so make an id only for a peer that is waiting for one.
func (l *Library) NewUniqueID() (UniqueID, error) {
	if err := l.CheckLeaks(); err != nil {
		return UniqueID{}, err
	}
	var id C.ncclUniqueId
	err := check("ncclGetUniqueId", C.baton_nccl_unique_id(&id))
	return *(*UniqueID)(unsafe.Pointer(&id)), err
}
