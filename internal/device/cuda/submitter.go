package cuda

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/baton-serving/baton/internal/device"
	"github.com/baton-serving/baton/internal/nvidia/driver"
)

var errQueueClosed = errors.New("the queue is closed")

// A submitter puts the work that its ranks have noted on their streams, and waits for it.
// It holds what they have in common. A GPU that works alone is its only rank.
type submitter struct {
	device.StepStatus // of all ranks
	ranks             []*queue

	// collected is all ranks' work, in an order in which no rank waits for a later entry.
	// submitted is what was last put on the streams.
	collected, submitted []work
	order                streamOrder
	graphs               graphs
	// expertsShared says that ranks may be reading each other's expertMemory, until the next barrier.
	expertsShared bool

	// These are on rank 0's GPU.
	drawing    drawing
	notices    []notice // of work noted or submitted, and not yet waited for
	idleEvents []*driver.Event

	owned closers
}

// A notice is a call to make once an event is done.
type notice struct {
	event *driver.Event
	done  func()
}

// eventRecord is work that marks its place in the stream.
type eventRecord struct{ event *driver.Event }

func (r eventRecord) enqueue(stream *driver.Stream) error { return stream.Record(r.event) }

// rankWork goes on its rank's stream, though it is in a list for rank 0's.
type rankWork struct {
	queue *queue
	work  work
}

func (w rankWork) enqueue(*driver.Stream) error {
	return w.queue.describe(w.work.enqueue(w.queue.stream))
}

func newSubmitter(gpus []*gpu) (*submitter, error) {
	s := &submitter{StepStatus: device.StepStatus{Err: device.ErrNoStep}}
	if err := s.open(gpus); err != nil {
		return nil, errors.Join(err, s.Close())
	}
	return s, nil
}

func (s *submitter) open(gpus []*gpu) error {
	s.graphs.disabled = gpus[0].EnforceEager || blockingLaunches
	for _, g := range gpus {
		if err := s.addRank(g); err != nil {
			return err
		}
	}
	s.owned.add(&s.order, &s.drawing, &s.graphs)
	return cmp.Or(s.order.open(s.ranks), s.drawing.open(gpus[0]))
}

// describe says which of several ranks an error came from.
func (q *queue) describe(err error) error {
	if err == nil || len(q.ranks) == 1 {
		return err
	}
	return fmt.Errorf("rank %d on GPU %d: %w", q.rank, q.gpu.Ordinal, err)
}

// collect takes over what the ranks have noted.
func (s *submitter) collect() {
	for _, q := range s.ranks {
		for i, w := range q.noted {
			// This one follows a wait for other streams. In a graph, overlap would weaken those edges too.
			if k, ok := w.(interface{ withoutOverlap() work }); ok && i == 0 && len(s.ranks) > 1 {
				w = k.withoutOverlap()
			}
			if q.rank > 0 {
				w = rankWork{q, w}
			}
			s.collected = append(s.collected, w)
		}
		q.noted = q.noted[:0]
	}
}

// submit puts the noted work on the streams, or drops it if the step has failed.
func (s *submitter) submit() {
	s.collect()
	if s.Err == nil && len(s.collected) > 0 {
		s.collected, s.submitted = s.submitted, s.order.enclose(s.collected)
		s.Err = s.enqueue(s.submitted)
	}
	s.collected = s.collected[:0]
	if s.Err != nil {
		for _, n := range s.notices {
			s.idleEvents = append(s.idleEvents, n.event)
		}
		s.notices = nil
	}
}

func (s *submitter) enqueue(all []work) error {
	first := s.ranks[0]
	if !first.step.forGraph || len(s.notices) > 0 {
		return enqueueAll(first.stream, all)
	}
	// One graph has every rank's work, but takes its turn in rank 0's stream alone. It must
	// follow the other ranks' tables for this step, and precede those for the next.
	return cmp.Or(join{&s.order}.enqueue(first.stream), s.graphs.run(first.gpu, first.stream, all), fork{&s.order}.enqueue(first.stream))
}

func enqueueAll(stream *driver.Stream, all []work) error {
	for _, w := range all {
		if err := w.enqueue(stream); err != nil {
			return err
		}
	}
	return nil
}

// LastKernels names the kernels that rank 0 was last given, for a test that has found a wrong value.
func (s *submitter) LastKernels() (names []string) {
	for _, w := range s.submitted {
		if k, ok := w.(interface{ kernelName() string }); ok && !slices.Contains(names, k.kernelName()) {
			names = append(names, k.kernelName())
		}
	}
	return names
}

func (s *submitter) Notify(done func()) {
	if s.Err != nil {
		return
	}
	if len(s.idleEvents) == 0 {
		event, err := s.ranks[0].gpu.context.NewEvent()
		if !s.Check(err) {
			return
		}
		s.owned.add(event)
		s.idleEvents = append(s.idleEvents, event)
	}
	last := len(s.idleEvents) - 1
	s.collect()
	s.collected = append(s.collected, eventRecord{s.idleEvents[last]})
	s.notices, s.idleEvents = append(s.notices, notice{s.idleEvents[last], done}), s.idleEvents[:last]
}

// deliver makes each call as its event comes.
func (s *submitter) deliver(notices []notice) (err error) {
	for _, n := range notices {
		if err == nil {
			err = s.awaitEvent(n.event)
		}
		if err == nil {
			n.done()
		}
		s.idleEvents = append(s.idleEvents, n.event)
	}
	return err
}

// awaitEvent waits for an event of rank 0's, and fails as soon as any rank has. Only a rank's
// own context reports its fault: the event may then never come, or come after wrong results.
func (s *submitter) awaitEvent(event *driver.Event) error {
	return await(condition(func() (bool, error) {
		done, err := event.Done()
		_, othersErr := idle(s.ranks[1:])
		return done, cmp.Or(s.ranks[0].describe(err), othersErr)
	}))
}

func (s *submitter) awaitIdle() error {
	return await(condition(func() (bool, error) { return idle(s.ranks) }))
}

// idle asks every rank, so that one which is waiting does not hide the fault of another.
func idle(ranks []*queue) (bool, error) {
	all := true
	for _, q := range ranks {
		done, err := q.stream.Done()
		if err != nil {
			return false, q.describe(err)
		}
		all = all && done
	}
	return all, nil
}

func (s *submitter) Sync() error {
	s.submit()
	s.Check(s.deliver(s.notices))
	s.notices = nil
	s.Check(s.awaitIdle())
	return s.Err
}

func (s *submitter) Close() error {
	if s.owned == nil {
		return nil
	}
	s.Err = errQueueClosed
	return errors.Join(s.awaitIdle(), s.owned.Close())
}
