package model

import (
	"bytes"
	"cmp"
	"fmt"
	"io"
	"regexp"
	"slices"

	"github.com/zeebo/xxh3"

	"github.com/baton-serving/baton/internal/device"
	"github.com/baton-serving/baton/internal/model/checkpoint"
)

// checkpointSource reads weights from files, and hashes them on their way.
type checkpointSource struct {
	files *checkpoint.Checkpoint
}

var checkpointDTypes = map[checkpoint.DType]device.DType{
	checkpoint.BF16: device.BFloat16,
	checkpoint.F16:  device.Float16,
	checkpoint.F32:  device.Float32,
}

func (s checkpointSource) mainDType() (main device.DType) {
	sizes := map[device.DType]int64{}
	for _, name := range s.files.Names() {
		// Only matrices count: GPT-2 saves a large mask with every layer.
		if t, _ := s.files.Tensor(name); len(t.Shape) == 2 {
			dtype := checkpointDTypes[t.DType]
			sizes[dtype] += t.Size()
			if sizes[dtype] > sizes[main] {
				main = dtype
			}
		}
	}
	return main
}

func (s checkpointSource) has(name string) bool {
	_, ok := s.files.Tensor(name)
	return ok
}

func (s checkpointSource) find(name string, shape []int) (tensor, error) {
	t, ok := s.files.Tensor(name)
	if !ok {
		return tensor{}, fmt.Errorf("the checkpoint has no tensor %s", name)
	}
	dtype, ok := checkpointDTypes[t.DType]
	if !ok {
		return tensor{}, fmt.Errorf("tensor %s has type %s; only BF16, F16 and F32 are supported", name, t.DType)
	}
	if !slices.Equal(t.Shape, shape) {
		return tensor{}, fmt.Errorf("tensor %s has shape %v, but config.json calls for %v", name, t.Shape, shape)
	}
	return tensor{name, shape, dtype}, nil
}

// savedBuffer matches what old checkpoints hold beside weights: masks and rotary tables.
var savedBuffer = regexp.MustCompile(`\.attn\.(masked_)?bias$|rotary_emb\.`)

func (s checkpointSource) unused(used []string) []string {
	slices.Sort(used)
	return slices.DeleteFunc(s.files.Names(), func(name string) bool {
		_, found := slices.BinarySearch(used, name)
		return found || savedBuffer.MatchString(name)
	})
}

func (s checkpointSource) equal(a, b tensor) (bool, error) {
	const step = 64 << 10 // values
	roomA, roomB := make([]byte, step*a.dtype.Size()), make([]byte, step*b.dtype.Size())
	for first, total := 0, a.shape[0]*a.shape[1]; first < total; first += step {
		count := min(step, total-first)
		dataA, dataB := roomA[:count*a.dtype.Size()], roomB[:count*b.dtype.Size()]
		_, errA := s.read(a, int64(first*a.dtype.Size()), dataA)
		_, errB := s.read(b, int64(first*b.dtype.Size()), dataB)
		if err := cmp.Or(errA, errB); err != nil {
			return false, fmt.Errorf("tensors %s and %s: %w", a.name, b.name, err)
		}
		if (a.dtype != b.dtype || !bytes.Equal(dataA, dataB)) && !slices.Equal(a.dtype.Decode(dataA), b.dtype.Decode(dataB)) {
			return false, nil
		}
	}
	return true, nil
}

func (s checkpointSource) values(t tensor, digest io.Writer) ([]float32, error) {
	data := make([]byte, t.shape[0]*t.dtype.Size())
	sum, err := s.read(t, 0, data)
	if err != nil {
		return nil, fmt.Errorf("tensor %s: %w", t.name, err)
	}
	_, err = digest.Write(sum[:])
	return t.dtype.Decode(data), err
}

func (s checkpointSource) fill(fills []fill, digest io.Writer) error {
	const sumBytes = 16
	pieces := cut(fills)
	sums := make([]byte, sumBytes*len(pieces))
	if err := copyPieces(pieces, func(i int, data []byte) error {
		p := pieces[i]
		sum, err := s.read(p.tensor, int64(p.first)*int64(p.rowBytes()), data)
		copy(sums[sumBytes*i:], sum[:])
		return err
	}); err != nil {
		return err
	}
	_, err := digest.Write(sums)
	return err
}

// read fills data from the tensor, and returns a hash of the bytes and their type.
func (s checkpointSource) read(t tensor, offset int64, data []byte) (sum [16]byte, err error) {
	saved, _ := s.files.Tensor(t.name)
	if n, err := saved.ReadAt(data, offset); n < len(data) {
		return sum, err
	}
	return xxh3.Hash128Seed(data, uint64(t.dtype)).Bytes(), nil
}
