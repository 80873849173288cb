package eviction

// list is a doubly linked list of slots in one array, so that it allocates nothing for an item
// and gives the collector nothing to scan. Slot i is node i+1, and node 0 joins the two ends.
type list struct {
	nodes []node
	len   int
}

type node struct {
	before, after int32
	listed        bool
}

func (l *list) first() int32 { return l.nodes[0].after - 1 }

func (l *list) last() int32 { return l.nodes[0].before - 1 }

// push puts a slot last.
func (l *list) push(slot int32) {
	l.remove(slot)
	at := slot + 1
	l.nodes = grown(l.nodes, int(at))
	last := l.nodes[0].before
	l.nodes[at] = node{before: last, listed: true}
	l.nodes[last].after, l.nodes[0].before = at, at
	l.len++
}

func (l *list) remove(slot int32) {
	at := int(slot) + 1
	if at >= len(l.nodes) || !l.nodes[at].listed {
		return
	}
	n := l.nodes[at]
	l.nodes[n.before].after, l.nodes[n.after].before = n.after, n.before
	l.nodes[at] = node{}
	l.len--
}
