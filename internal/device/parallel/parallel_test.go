package parallel_test

import (
	"io"
	"slices"
	"strings"
	"testing"

	"github.com/baton-serving/baton/internal/device"
	"github.com/baton-serving/baton/internal/device/cpu"
	"github.com/baton-serving/baton/internal/device/parallel"
)

// Package model compares whole networks with one device. These tests are of what that cannot
// see: barriers whose lack is only a race, and steps that no model takes.

const width = 32

// recorder is a group that notes its barriers, and rank 0's copies and products.
type recorder struct {
	device.Group
	events []string
}

type recordingGroupQueue struct {
	device.GroupQueue
	recorder *recorder
}

type recordingQueue struct {
	device.Queue
	recorder *recorder
}

func (r *recorder) NewQueue() (device.GroupQueue, error) {
	q, err := r.Group.NewQueue()
	return recordingGroupQueue{q, r}, err
}

func (q recordingGroupQueue) Ranks() []device.Queue {
	ranks := q.GroupQueue.Ranks()
	ranks[0] = recordingQueue{ranks[0], q.recorder}
	return ranks
}

func (q recordingGroupQueue) Barrier() {
	q.recorder.events = append(q.recorder.events, "barrier")
	q.GroupQueue.Barrier()
}

func (q recordingGroupQueue) CopyColumns(rank int, out device.Buffer, runs []device.Columns) {
	if rank == 0 {
		q.recorder.events = append(q.recorder.events, "copy")
	}
	q.GroupQueue.CopyColumns(rank, out, runs)
}

func (q recordingQueue) Linear(out, x device.Buffer, layer device.Linear) {
	q.recorder.events = append(q.recorder.events, "product")
	q.Queue.Linear(out, x, layer)
}

func must[T io.Closer](t *testing.T) func(T, error) T {
	return func(made T, err error) T {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { _ = made.Close() })
		return made
	}
}

// fixture is two ranks in a step of one row, whose input is 0, 1, 2 and so on.
type fixture struct {
	device.Queue
	device  device.Device
	group   *recorder
	begin   func()
	input   []float32
	a, b, c device.Buffer
	// reverse moves each column to the other rank.
	reverse device.Linear
}

func newFixture(t *testing.T) *fixture {
	t.Helper()
	group, err := cpu.OpenGroup(cpu.Options{Threads: 2}, 2)
	if err != nil {
		t.Fatal(err)
	}
	f := &fixture{group: &recorder{Group: group}, input: make([]float32, width)}
	dev := parallel.New(f.group)
	f.device = dev
	t.Cleanup(func() { _ = dev.Close() })
	if f.Queue, err = dev.NewQueue(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = f.Close() })
	for _, b := range []*device.Buffer{&f.a, &f.b, &f.c} {
		*b = must[device.Buffer](t)(dev.NewBuffer(1, width))
	}
	f.reverse.Weight = must[device.Matrix](t)(dev.NewMatrix(device.MatrixShape{Rows: width, Columns: width, DType: device.BFloat16}))
	weights := make([]byte, 2*width*width)
	for row := range width {
		f.input[row] = float32(row)
		copy(weights[2*(row*width+width-1-row):], []byte{0x80, 0x3f}) // 1
	}
	if err := f.reverse.Weight.WriteRows(0, weights, device.BFloat16); err != nil {
		t.Fatal(err)
	}
	kv := must[device.KVCache](t)(dev.NewKVCache(device.KVShape{Layers: device.FullLayers(1, 2, 16), Blocks: 1, BlockSize: 16, DType: device.BFloat16}))
	f.begin = func() {
		f.Begin(kv, []device.Sequence{{Tokens: []int32{0}, Blocks: []device.BlockID{0}}})
		f.Write(f.a, f.input)
	}
	f.begin()
	return f
}

func (f *fixture) expectInput(t *testing.T, b device.Buffer) {
	t.Helper()
	got := make([]float32, width)
	if err := f.Read(got, b); err != nil || !slices.Equal(got, f.input) {
		t.Errorf("got %v (%v), want %v", got, err, f.input)
	}
}

func TestRanksWaitOnlyWhereOneReadsWhatAnotherWrites(t *testing.T) {
	f := newFixture(t)
	for _, step := range []struct {
		why     string
		out, in device.Buffer
		want    string
	}{
		{"the input is whole", f.b, f.a, "product"},
		{"the input is split", f.c, f.b, "barrier copy product"},
		{"the input has been gathered", f.c, f.b, "product"},
		{"the other rank may still be gathering the output", f.b, f.a, "barrier product"},
		{"the input has changed", f.c, f.b, "barrier copy product"},
		{"one barrier serves both input and output", f.b, f.c, "barrier copy product"},
	} {
		f.group.events = nil
		f.Linear(step.out, step.in, f.reverse)
		if got := strings.Join(f.group.events, " "); got != step.want {
			t.Errorf("%s: %q, want %q", step.why, got, step.want)
		}
	}
	f.expectInput(t, f.c)
}

func TestABadStepFailsAndTheNextOneWorks(t *testing.T) {
	for want, spoil := range map[string]func(*fixture){
		"in place":           func(f *fixture) { f.Linear(f.b, f.b, f.reverse) },
		"not an open buffer": func(f *fixture) { f.Scale(nil, 2) },
		"not an open matrix": func(f *fixture) { f.Embed(f.b, nil) },
		"must be replicated": func(f *fixture) { f.AddPositions(f.a, f.reverse.Weight, 0) },
		"not a KV cache":     func(f *fixture) { f.Begin(nil, nil) },
	} {
		f := newFixture(t)
		f.Linear(f.b, f.a, f.reverse)
		spoil(f)
		f.Linear(f.c, f.b, f.reverse)
		if err := f.Sync(); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
		f.begin()
		f.Linear(f.b, f.a, f.reverse)
		f.Linear(f.c, f.b, f.reverse)
		f.expectInput(t, f.c)
	}
}
