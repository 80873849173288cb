// Package logqueue owns the way from a server to its standard error. Whoever
// reads that may be slow, stuck or gone, and none of these may hold up a request.
package logqueue

import (
	"bytes"
	"io"
	"log/slog"
	"os"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// maxQueuedBytes is some thousands of lines, which is enough for a reader's pause.
	maxQueuedBytes = 1 << 20
	// flushPatience is how long Flush waits for the reader to take one line.
	flushPatience = 2 * time.Second
)

// Stderr is the queue before this process's standard error.
var Stderr = New(os.Stderr)

// Queue passes lines on in order, and drops those that it has no room for or
// cannot write. It is safe for concurrent use.
type Queue struct {
	to      io.Writer
	dropped atomic.Uint64
	// progress has a value once a line has left the queue.
	progress chan struct{}

	mu sync.Mutex
	// lines starts with the one being written. A goroutine runs while it has any.
	lines [][]byte
	size  int
	// reported is how many of the dropped lines the log has been told of.
	reported uint64
}

// New returns a queue that writes to w.
func New(w io.Writer) *Queue { return &Queue{to: w, progress: make(chan struct{}, 1)} }

// Write takes one line. It never waits for the reader, and never fails.
func (q *Queue) Write(line []byte) (int, error) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.size+len(line) > maxQueuedBytes {
		q.dropped.Add(1)
		return len(line), nil
	}
	q.lines = append(q.lines, bytes.Clone(line))
	q.size += len(line)
	if len(q.lines) == 1 {
		go q.send(q.lines[0])
	}
	return len(line), nil
}

// Dropped counts the lines that were lost.
func (q *Queue) Dropped() uint64 { return q.dropped.Load() }

// Flush returns when the queue is empty, or when its reader seems stuck.
func (q *Queue) Flush() {
	for !q.isEmpty() {
		select {
		case <-q.progress:
		case <-time.After(flushPatience):
			return
		}
	}
}

func (q *Queue) isEmpty() bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	return len(q.lines) == 0
}

// send gives each line a write of its own, so that processes that share a pipe do not mix theirs.
func (q *Queue) send(line []byte) {
	for more := true; more; {
		if _, err := q.to.Write(line); err != nil {
			q.dropped.Add(1)
		} else if lost := q.takeUnreported(); lost > 0 {
			slog.Warn("log lines were dropped, because their reader did not take them", "lines", lost)
		}
		line, more = q.next()
		select {
		case q.progress <- struct{}{}:
		default:
		}
	}
}

// takeUnreported waits for the queue's last line, so that the report finds room.
func (q *Queue) takeUnreported() (lost uint64) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if len(q.lines) == 1 {
		lost = q.dropped.Load() - q.reported
		q.reported += lost
	}
	return lost
}

func (q *Queue) next() (line []byte, more bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.size -= len(q.lines[0])
	q.lines[0] = nil
	q.lines = q.lines[1:]
	if len(q.lines) == 0 {
		return nil, false
	}
	return q.lines[0], true
}
