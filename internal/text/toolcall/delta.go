package toolcall

// Delta is a piece of a reply: content if Content is not empty, else a piece of
// call number Index, counted from 0. A call's first Delta has its Name, and no
// other does. Its Arguments, joined, are the JSON text that the model wrote.
type Delta struct {
	Content   string
	Index     int
	Name      string
	Arguments string
}
