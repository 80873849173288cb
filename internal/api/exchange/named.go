package exchange

// NamedEvents queues events whose member "type" repeats their name. It keeps
// the first failure, so that an encoder checks once after several events.
type NamedEvents struct {
	To  *Exchange
	Err error
}

// Queue takes an event that has its type already.
func (n *NamedEvents) Queue(name string, event any) {
	if n.Err == nil {
		n.Err = n.To.QueueNamedEvent(name, event)
	}
}

// QueueObject adds the type.
func (n *NamedEvents) QueueObject(name string, event map[string]any) {
	event["type"] = name
	n.Queue(name, event)
}
