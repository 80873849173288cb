package nvml

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/NVIDIA/go-nvml/pkg/nvml"
)

const (
	// eventWait is short because it cannot be interrupted, and Close waits for it.
	eventWait = 200 * time.Millisecond
	// pollEvery is long because polling takes locks in the driver.
	pollEvery = 5 * time.Second
)

// subscribe starts the recording of events. The set is kept, as a worker watches one GPU for life.
func (g *GPU) subscribe() error {
	l := g.library
	// Asking for one kind that the GPU lacks would register none.
	kinds, err := get(l, "nvmlDeviceGetSupportedEventTypes", g.board.GetSupportedEventTypes)
	if err != nil {
		return err
	}
	if kinds&nvml.EventTypeXidCriticalError == 0 {
		return errors.New("the GPU does not support them")
	}
	kinds &= nvml.EventTypeXidCriticalError | nvml.EventTypeDoubleBitEccError
	events, err := get(l, "nvmlEventSetCreate", l.api.EventSetCreate)
	if err != nil {
		return err
	}
	if err := l.call("nvmlDeviceRegisterEvents", func() nvml.Return { return g.board.RegisterEvents(kinds, events) }); err != nil {
		_ = l.call("nvmlEventSetFree", events.Free) // the first error is the news
		return err
	}
	g.events = events
	return nil
}

// AwaitFault returns the cause, in one line, once the GPU can no longer be
// trusted: after a critical Xid or an uncorrectable ECC error since Watch, or if
// it is off the bus or due for a reset. It returns nil when ctx ends. Other Xids
// are logged. One goroutine at a time may call it.
func (g *GPU) AwaitFault(ctx context.Context) error {
	found := make(chan error, 1)
	go func() { found <- g.findFault(ctx) }() // apart, as NVML may hang
	select {
	case fault := <-found:
		if fault != nil {
			return fmt.Errorf("%s is out of service: %w", g.uuid, fault)
		}
	case <-ctx.Done():
	}
	return nil
}

func (g *GPU) findFault(ctx context.Context) error {
	for ctx.Err() == nil {
		if fault := g.poll(); fault != nil {
			return fault
		}
		untilPoll, cancel := context.WithTimeout(ctx, g.pollEvery)
		fault := g.listen(untilPoll)
		cancel()
		if fault != nil {
			return fault
		}
	}
	return nil
}

// poll finds what no event told of: a lost GPU may send none, and some sandboxes pass none on.
func (g *GPU) poll() error {
	if fault := g.library.persistentFault(g.board); fault != nil || g.oldECCErrors == nil {
		return fault
	}
	count, err := g.library.uncorrectedECCErrors(g.board)
	if err != nil {
		return faultIn(err)
	}
	if count > *g.oldECCErrors {
		return errECC
	}
	*g.oldECCErrors = count // an operator may have cleared the counter
	return nil
}

// listen judges events until ctx ends.
func (g *GPU) listen(ctx context.Context) error {
	for g.events != nil && ctx.Err() == nil {
		event, err := get(g.library, "nvmlEventSetWait", func() (nvml.EventData, nvml.Return) {
			return g.events.Wait(uint32(eventWait.Milliseconds()))
		})
		if err == nil {
			if fault := g.judge(event); fault != nil {
				return fault
			}
		} else if fault := faultIn(err); fault != nil {
			return fault
		} else if !hasStatus(err, nvml.ERROR_TIMEOUT) {
			g.log.Debug("waiting for GPU events failed; trying again after the next poll", "gpu", g.uuid, "cause", err)
			break
		}
	}
	<-ctx.Done()
	return nil
}

func (g *GPU) judge(event nvml.EventData) error {
	if g.instance != anyInstance && event.GpuInstanceId != anyInstance && event.GpuInstanceId != g.instance {
		return nil
	}
	if event.EventType == nvml.EventTypeDoubleBitEccError {
		return errECC
	}
	if meaning, critical := criticalXids[event.EventData]; critical {
		return fmt.Errorf("it reported Xid %d (%s)", event.EventData, meaning)
	}
	g.log.Warn("the GPU reported an Xid that leaves it in service", "gpu", g.uuid, "xid", event.EventData)
	return nil
}
