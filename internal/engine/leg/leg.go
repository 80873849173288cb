// Package leg owns what the two halves of a hand-off have in common on a
// worker: a job tied to a transfer, whose end is logged and counted once.
package leg

import (
	"context"
	"errors"
	"log/slog"
	"time"

	"github.com/baton-serving/baton/internal/engine"
	"github.com/baton-serving/baton/internal/metrics"
	"github.com/baton-serving/baton/internal/request"
	"github.com/baton-serving/baton/kvconnector"
)

// Leg is a job and its transfer.
type Leg struct {
	Job       *engine.Job
	transfer  kvconnector.Transfer
	report    kvconnector.Report
	settledAt time.Time
	settled   chan struct{}
}

// Signal is a channel that is only ever closed. A nil one never is.
type Signal = <-chan struct{}

// Selector waits until one of up to four signals is closed, and returns it. The roles
// wait through one, so that the hand-off simulation can choose the order of their events.
type Selector func([4]Signal) Signal

// Select is the Selector of a real worker.
func Select(signals [4]Signal) Signal {
	select {
	case <-signals[0]:
		return signals[0]
	case <-signals[1]:
		return signals[1]
	case <-signals[2]:
		return signals[2]
	case <-signals[3]:
		return signals[3]
	}
}

// Run starts drive, which sees the transfer to its end and unpins the job.
func Run(job *engine.Job, transfer kvconnector.Transfer, counts *metrics.Transfers, drive func() kvconnector.Report) *Leg {
	l := &Leg{Job: job, transfer: transfer, settled: make(chan struct{})}
	counts.Opened()
	go func() {
		defer close(l.settled)
		l.report = drive()
		l.settledAt = time.Now()
		counts.Ended(l.report)
		logReport(job.Log(), l.report)
	}()
	return l
}

// Settled is closed once the transfer has ended and been counted.
func (l *Leg) Settled() <-chan struct{} { return l.settled }

// Report waits for Settled and says how the transfer ended.
func (l *Leg) Report() kvconnector.Report {
	<-l.settled
	return l.report
}

// SettledAt waits for Settled and says when the transfer ended.
func (l *Leg) SettledAt() time.Time {
	<-l.settled
	return l.settledAt
}

// AbortTransfer gives up an export that its job has left behind.
func (l *Leg) AbortTransfer(cause error) { l.transfer.Abort(cause) }

// Refusal turns a connector's refusal to open a transfer into a request's error.
func Refusal(err error) error {
	if errors.Is(err, kvconnector.ErrClosed) {
		return request.Errorf(request.KindUnavailable, "%v", err)
	}
	return request.Invalid("kv_transfer_params", "%v", err)
}

func logReport(log *slog.Logger, report kvconnector.Report) {
	attrs := []any{
		"outcome", report.Outcome, "connector", report.Connector,
		"bytes", report.Bytes, "took", report.Duration.Round(time.Microsecond),
	}
	if report.Cause != nil {
		attrs = append(attrs, "cause", report.Cause)
	}
	// Clients leave all the time; anything else that ends a transfer is news.
	level := slog.LevelWarn
	if report.Outcome == kvconnector.OK || report.Outcome == kvconnector.Aborted {
		level = slog.LevelInfo
	}
	log.Log(context.Background(), level, "KV transfer ended", attrs...)
}
