package handoff

import "fmt"

// line numbers the messages of one link. ZMQ can drop one without breaking the
// link, and renewals would then keep alive for ever a transfer that waits for it.
// Those same renewals bring the gap to light.
type line struct {
	link           Link
	sent, received uint64
}

func (s *settings) send(to *line, m message, payload []byte) {
	to.sent++
	m.Sequence = to.sent
	s.network.Send(to.link, m.encode(), payload)
}

// check takes note of a message. A reset needs no place, and a peer may number none.
func (l *line) check(m message) error {
	if m.Sequence == 0 || m.Kind == kindReset {
		return nil
	}
	l.received++
	if m.Sequence != l.received {
		return fmt.Errorf("message %d in place of %d", m.Sequence, l.received)
	}
	return nil
}
