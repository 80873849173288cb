package cpu

import (
	"fmt"
	"sync"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/baton-serving/baton/internal/host/hugepages"
)

const (
	cacheLine = 64
	hugePage  = 2 << 20
	// maxBytes is more than any host has, and keeps sizes from overflowing.
	maxBytes = 1 << 46
)

// A region is zeroed memory outside Go's heap, which C may keep pointers to. It
// takes up no RAM until it is touched.
type region struct {
	data    []byte // nil once closed
	release func() error
}

func (r *region) Bytes() int64 { return int64(len(r.data)) }

func (r *region) Close() error {
	if r.data == nil {
		return nil
	}
	r.data = nil
	return r.release()
}

func (r *region) pointer() unsafe.Pointer { return unsafe.Pointer(unsafe.SliceData(r.data)) }

func (r *region) floats() []float32 { return unsafe.Slice((*float32)(r.pointer()), len(r.data)/4) }

func mapRegion(size int) (region, error) {
	data, err := unix.Mmap(-1, 0, size, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANON)
	if err != nil {
		return region{}, fmt.Errorf("allocating %d bytes: %w", size, err)
	}
	return region{data, func() error { return unix.Munmap(data) }}, nil
}

// growTo replaces a region that is too small, and keeps none of its contents. It
// takes twice the need, since sequences grow a little with every step.
func (r *region) growTo(need int) error {
	if need <= len(r.data) {
		return nil
	}
	larger, err := mapRegion(2 * need)
	if err != nil {
		return err
	}
	_ = r.Close()
	*r = larger
	return nil
}

// byteCount multiplies the dimensions of an allocation.
func byteCount(dimensions ...int) (int, error) {
	size := 1
	for _, n := range dimensions {
		if n < 1 || n > maxBytes/size {
			return 0, fmt.Errorf("cannot allocate memory with dimensions %v", dimensions)
		}
		size *= n
	}
	return size, nil
}

func roundUp(n, multiple int) int { return (n + multiple - 1) / multiple * multiple }

// An arena lays weights end to end in huge pages. Decoding reads them all for
// every token, and with small pages would spend its time on TLB misses.
type arena struct {
	place   place
	mu      sync.Mutex
	current *slab
}

// A slab is unmapped when the last region in it is closed.
type slab struct {
	region
	free  []byte
	users int
}

func (a *arena) allocate(size int) (region, error) {
	const slabBytes = 64 << 20
	a.mu.Lock()
	defer a.mu.Unlock()
	padded := roundUp(size, cacheLine)
	if a.current == nil || len(a.current.free) < padded {
		whole, err := mapRegion(roundUp(max(padded, slabBytes), hugePage) + 2*hugePage)
		if err != nil {
			return region{}, err
		}
		// The pages before the first huge one serve models too small to fill it.
		aligned := hugePage + int(-uintptr(whole.pointer())%hugePage)
		hugepages.Advise(whole.data[aligned:])
		_ = a.place.bind(whole.data) // OpenGroup has warned if this fails
		a.current = &slab{region: whole, free: whole.data[aligned-hugePage/2:]}
	}
	s := a.current
	data := s.free[:size:size]
	s.free = s.free[padded:]
	s.users++
	return region{data, func() error { return a.leave(s) }}, nil
}

func (a *arena) leave(s *slab) error {
	a.mu.Lock()
	defer a.mu.Unlock()
	s.users--
	if s.users > 0 {
		return nil
	}
	s.free = nil
	return s.Close()
}
