package toolcall

// output joins neighbouring bytes of one kind into one Delta.
type output struct {
	deltas []Delta
	// text is the content or the arguments of the last delta.
	text      []byte
	isContent bool
}

func (o *output) content(text []byte) {
	if len(text) > 0 && (len(o.deltas) == 0 || !o.isContent) {
		o.start(Delta{}, true)
	}
	o.text = append(o.text, text...)
}

func (o *output) begin(index int, name string) { o.start(Delta{Index: index, Name: name}, false) }

func (o *output) arguments(index int, text ...byte) {
	if len(o.deltas) == 0 {
		o.start(Delta{Index: index}, false)
	}
	o.text = append(o.text, text...)
}

func (o *output) start(delta Delta, isContent bool) {
	o.finish()
	o.deltas, o.isContent = append(o.deltas, delta), isContent
}

func (o *output) finish() {
	switch last := len(o.deltas) - 1; {
	case last < 0:
	case o.isContent:
		o.deltas[last].Content = string(o.text)
	default:
		o.deltas[last].Arguments = string(o.text)
	}
	o.text = o.text[:0]
}

func (o *output) take() []Delta {
	o.finish()
	deltas := o.deltas
	o.deltas = nil
	return deltas
}
