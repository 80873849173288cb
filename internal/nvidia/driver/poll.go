package driver

// #include <unistd.h>
import "C"

import (
	"context"
	"runtime"
	"time"
)

const (
	// spinTime is about the shortest sleep that Linux gives.
	spinTime = 60 * time.Microsecond
	// A pause is this fraction of the time waited so far, which bounds both the
	// share of a wait that is lost and the CPU spent on a long one.
	pauseDivisor = 64
	maxPause     = time.Millisecond
)

// Poll calls done until it reports true or fails, or else returns the cause of
// ctx's end. It calls done at least once.
func Poll(ctx context.Context, done func() (bool, error)) error {
	for start := time.Now(); ; {
		if finished, err := done(); finished || err != nil {
			return err
		}
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		switch waited := time.Since(start); {
		case waited < spinTime:
			runtime.Gosched()
		case waited < pauseDivisor*maxPause:
			// An idle Go process rounds time.Sleep up to 1 ms: a whole decode step.
			C.usleep(C.useconds_t(1 + (waited / pauseDivisor).Microseconds()))
		default:
			time.Sleep(maxPause)
		}
	}
}
