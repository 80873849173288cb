package sealed

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"sync"
	"time"

	"github.com/baton-serving/baton/kvconnector/internal/handoff"
)

const (
	// backlog bounds the records that wait in each direction. The protocol's window is smaller.
	backlog = 2 * handoff.Window
	// meetTimeout bounds the wait for a stream's connection, and for a record's announcement.
	meetTimeout = 30 * time.Second
	// lastWords lets what a leaving peer said over ZMQ arrive before the news that it has left.
	lastWords = 200 * time.Millisecond
)

var errBacklog = errors.New("more sealed records are on their way than the protocol allows")

var buffers = sync.Pool{New: func() any { return new([]byte) }}

// Stream is one end of a stream. One goroutine calls its methods, and none waits.
type Stream struct {
	secret           Secret
	sealing, opening records
	// wake is called, on any goroutine, when Take or Err has something new.
	wake     func()
	ctx      context.Context
	fail     context.CancelCauseFunc
	outgoing chan *[]byte
	expected chan announcement
	opened   chan []byte
	// untaken counts the records that have been expected and not taken.
	untaken int
}

type announcement struct {
	header []byte
	bytes  int
}

// NewDialler returns the end that will Dial. It can Send before that.
func NewDialler(secret Secret, wake func()) *Stream {
	return newStream(secret, fromDialler, fromListener, wake)
}

func newStream(secret Secret, out, in direction, wake func()) *Stream {
	s := &Stream{
		secret: secret, sealing: records{secret: secret, direction: out}, opening: records{secret: secret, direction: in},
		wake:     wake,
		outgoing: make(chan *[]byte, backlog), expected: make(chan announcement, backlog), opened: make(chan []byte, backlog),
	}
	s.ctx, s.fail = context.WithCancelCause(context.Background())
	context.AfterFunc(s.ctx, wake)
	return s
}

// Dial connects to the PortMux at address, which must expect the stream by now.
func (s *Stream) Dial(address string) {
	go func() {
		conn, err := (&net.Dialer{Timeout: meetTimeout}).DialContext(s.ctx, "tcp", address)
		if err != nil {
			s.fail(fmt.Errorf("cannot open the sealed stream: %w", err))
			return
		}
		ticket := s.secret.ticket()
		_, _ = conn.Write(append([]byte{streamMark}, ticket[:]...)) // if this fails, so does the first read
		s.run(conn)
	}()
}

// run owns conn until the stream ends.
func (s *Stream) run(conn net.Conn) {
	context.AfterFunc(s.ctx, func() { conn.Close() })
	go s.write(conn)
	err := s.read(conn)
	if !errors.Is(err, errForged) {
		time.Sleep(lastWords)
		err = fmt.Errorf("the sealed stream broke: %w", err)
	}
	s.fail(err)
}

func (s *Stream) write(conn net.Conn) {
	for {
		select {
		case record := <-s.outgoing:
			_, err := conn.Write(*record)
			buffers.Put(record)
			if err != nil {
				conn.Close() // the reader reports it
				return
			}
		case <-s.ctx.Done():
			return
		}
	}
}

func (s *Stream) read(conn io.Reader) error {
	from := bufio.NewReaderSize(conn, tagBytes) // so small that records are not copied through it
	for {
		// Waiting here, and not for an announcement, notices a peer that leaves.
		if _, err := from.Peek(1); err != nil {
			return err
		}
		var next announcement
		select {
		case next = <-s.expected:
		case <-time.After(meetTimeout):
			return errors.New("bytes came that were never announced")
		case <-s.ctx.Done():
			return s.ctx.Err()
		}
		record := slices.Grow((*buffers.Get().(*[]byte))[:0], next.bytes+tagBytes)[:next.bytes+tagBytes]
		if _, err := io.ReadFull(from, record); err != nil {
			return err
		}
		payload, err := s.opening.open(next.header, record)
		if err != nil {
			return err
		}
		s.opened <- payload
		s.wake()
	}
}

// Send seals payload for header, and keeps neither.
func (s *Stream) Send(header, payload []byte) {
	record := buffers.Get().(*[]byte)
	*record = s.sealing.seal((*record)[:0], header, payload)
	select {
	case s.outgoing <- record:
	default:
		s.fail(errBacklog)
	}
}

// Expect announces the peer's next record. It keeps header.
func (s *Stream) Expect(header []byte, bytes int) {
	s.untaken++
	if s.untaken > backlog {
		s.fail(errBacklog)
		return
	}
	s.expected <- announcement{header, bytes}
}

// Take returns the payload of the next record, if that has come and is authentic.
func (s *Stream) Take() (payload []byte, ok bool) {
	select {
	case payload = <-s.opened:
		s.untaken--
		return payload, true
	default:
		return nil, false
	}
}

// Recycle lets a payload from Take be used for another record.
func Recycle(payload []byte) { buffers.Put(&payload) }

// Err says why no more records will come or go, or is nil.
func (s *Stream) Err() error { return context.Cause(s.ctx) }

// Close ends the stream, and drops what has not been sent.
func (s *Stream) Close() { s.fail(net.ErrClosed) }
