package proxy

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"time"

	"github.com/baton-serving/baton/internal/cluster/rpc"
	"github.com/baton-serving/baton/internal/host/awake"
	"github.com/baton-serving/baton/internal/metrics"
	pb "github.com/baton-serving/baton/proto"
)

const (
	joinTimeout = 30 * time.Second
	// redialDelay spaces the tries at a listed address that does not answer.
	redialDelay = 250 * time.Millisecond
	// readerPoll spaces the looks at whether a drained worker still has readers.
	readerPoll   = 250 * time.Millisecond
	silenceLimit = 3500 * time.Millisecond
)

// departure is why a worker that had joined has left.
type departure struct {
	how    metrics.Departure
	detail string
}

func (d *departure) Error() string { return d.detail }

func (d *departure) level() slog.Level {
	if d.how == metrics.Drained {
		return slog.LevelInfo
	}
	return slog.LevelWarn
}

// follow sees one worker from its first report to its end.
func (r *registry) follow(w *worker) {
	r.mu.Lock()
	again := w.absence != nil
	r.mu.Unlock()
	if again {
		time.Sleep(redialDelay)
	}
	cause := r.connect(w)
	if w.life.Err() != nil {
		cause = context.Cause(w.life)
	}
	r.remove(w, cause)
	if left, ok := errors.AsType[*departure](cause); ok && left.how == metrics.Drained {
		r.awaitReaders(w)
	}
	w.end(cause)
}

// connect returns why the worker could not join, or why it left.
func (r *registry) connect(w *worker) error {
	joining := awake.AfterFunc(joinTimeout, func() { w.end(fmt.Errorf("it did not answer within %v", joinTimeout)) })
	defer joining.Stop()
	address, err := r.cfg.Trust.Peer(w.life, w.address)
	if err != nil {
		return err
	}
	conn, err := rpc.Dial(address, r.cfg.Trust)
	if err != nil {
		return err
	}
	context.AfterFunc(w.life, func() { _ = conn.Close() })
	watching, stopWatching := context.WithCancel(w.life)
	defer stopWatching()
	reports, err := pb.NewControlClient(conn).Watch(watching, &pb.WatchRequest{HasApiKey: len(r.cfg.APIKeys) > 0})
	if err != nil {
		return rpc.ErrorOf(err)
	}
	status, err := reports.Recv()
	if err != nil {
		return rpc.ErrorOf(err)
	}
	w.answered.Store(true)
	if r.stillStalled(status) {
		return errors.New("its engine is still stuck")
	}
	met, err := r.meet(w.life, conn, address, status)
	if err != nil {
		return err
	}
	joining.Stop()
	r.watchBlocks(watching, w, met)
	if duplicate := r.join(w, met, status); duplicate != nil {
		stopWatching()
		<-duplicate.life.Done()
		return context.Cause(duplicate.life)
	}
	return r.listen(w, reports)
}

func (r *registry) listen(w *worker, reports pb.Control_WatchClient) *departure {
	silence := awake.AfterFunc(silenceLimit, func() { w.end(&departure{metrics.Silent, fmt.Sprintf("it sent nothing for %v", silenceLimit)}) })
	defer silence.Stop()
	for {
		status, err := reports.Recv()
		switch {
		case errors.Is(err, io.EOF):
			return &departure{metrics.Drained, "it shut down"}
		case err != nil:
			return &departure{metrics.Disconnected, "its connection broke: " + rpc.ErrorOf(err).Message}
		case w.stall.Stuck(status.GetProgress(), status.GetBusy(), time.Now()):
			return &departure{metrics.Stalled, fmt.Sprintf("its engine made no progress for %v", w.stall.Limit)}
		}
		silence.Restart()
		r.update(w, status)
		r.onReport(status)
	}
}

// awaitReaders keeps a drained worker's calls open, since slow clients may not
// have taken the tokens that it has sent.
func (r *registry) awaitReaders(w *worker) {
	for ; w.life.Err() == nil; time.Sleep(readerPoll) {
		r.mu.Lock()
		open := w.own.requests
		r.mu.Unlock()
		if open == 0 {
			return
		}
	}
}
