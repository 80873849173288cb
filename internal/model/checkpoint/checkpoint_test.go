package checkpoint

import (
	"encoding/binary"
	"errors"
	"io"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/iotest"
)

// The fixtures come from scripts/checkpoint_fixtures.py.
var fixtureFormats = []string{"safetensors", "safetensors-shards", "zip", "zip-shards", "zip-protocol4", "legacy"}

func littleEndian(values any) []byte {
	data, err := binary.Append(nil, binary.LittleEndian, values)
	if err != nil {
		panic(err)
	}
	return data
}

func mustOpen(t *testing.T, dir string) *Checkpoint {
	t.Helper()
	c, err := Open(dir)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { c.Close() })
	return c
}

func copyFixture(t *testing.T, name string) string {
	t.Helper()
	dir := t.TempDir()
	if err := os.CopyFS(dir, os.DirFS(filepath.Join("testdata", name))); err != nil {
		t.Fatal(err)
	}
	return dir
}

func TestEveryFormatGivesTheSameTensors(t *testing.T) {
	embed := littleEndian([]float32{0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11})
	want := []struct {
		name  string
		dtype DType
		shape []int
		data  []byte
	}{
		{"brain", BF16, []int{4}, littleEndian([]uint16{0, 0x3f80, 0x4000, 0x4040})},
		{"column", F32, []int{3, 1}, embed[:12]},
		{"embed", F32, []int{4, 3}, embed},
		{"empty", F32, []int{0, 3}, nil},
		{"half", F16, []int{2, 3}, littleEndian([]uint16{0, 0x3c00, 0x4000, 0x4200, 0x4400, 0x4500})},
		{"scalar", F32, nil, embed[:4]},
		{"steps", "I64", []int{2}, littleEndian([]int64{0, 1})},
		{"tied", F32, []int{4, 3}, embed},
		{"view", F32, []int{2, 3}, embed[24:]},
	}
	for _, format := range fixtureFormats {
		t.Run(format, func(t *testing.T) {
			c := mustOpen(t, filepath.Join("testdata", format))
			var names []string
			var readers sync.WaitGroup
			defer readers.Wait()
			for _, w := range want {
				names = append(names, w.name)
				got, ok := c.Tensor(w.name)
				if !ok || got.Name != w.name || got.DType != w.dtype || !slices.Equal(got.Shape, w.shape) || got.Size() != int64(len(w.data)) {
					t.Fatalf("Tensor(%q) = %+v, want %s %v", w.name, got, w.dtype, w.shape)
				}
				readers.Go(func() {
					if err := iotest.TestReader(io.NewSectionReader(got, 0, got.Size()), w.data); err != nil {
						t.Errorf("%s: %v", w.name, err)
					}
				})
			}
			if !slices.Equal(c.Names(), names) {
				t.Errorf("Names() = %v, want %v", c.Names(), names)
			}
		})
	}
}

func TestReadAtStaysInsideTheTensor(t *testing.T) {
	tensor, _ := mustOpen(t, "testdata/legacy").Tensor("half")
	buffer := make([]byte, 100)
	for offset, want := range map[int64]int{0: 12, 10: 2, 12: 0, math.MaxInt64: 0} {
		if n, err := tensor.ReadAt(buffer, offset); n != want || !errors.Is(err, io.EOF) {
			t.Errorf("ReadAt(%d) = %d, %v; want %d, EOF", offset, n, err, want)
		}
	}
	if _, err := tensor.ReadAt(buffer, -1); err == nil {
		t.Error("a negative offset was accepted")
	}
}

func TestFileTruncatedAfterOpenIsNotAPlainEOF(t *testing.T) {
	dir := copyFixture(t, "safetensors")
	tensor, _ := mustOpen(t, dir).Tensor("embed")
	if err := os.Truncate(filepath.Join(dir, "model.safetensors"), 8); err != nil {
		t.Fatal(err)
	}
	if _, err := tensor.ReadAt(make([]byte, 4), 0); err == nil || !strings.Contains(err.Error(), "truncated") {
		t.Errorf("got %v, want a truncation error", err)
	}
}

func TestUnusualTensorsAreListed(t *testing.T) {
	c := mustOpen(t, "testdata/unusual")
	if tensor, _ := c.Tensor("float8"); tensor.DType != "F8_E4M3" || tensor.Size() != 4 {
		t.Errorf("float8 = %+v", tensor)
	}
	tensor, _ := c.Tensor("transposed")
	if _, err := tensor.ReadAt(make([]byte, 4), 0); err == nil || !strings.Contains(err.Error(), `"transposed": not contiguous`) {
		t.Errorf("reading a transposed view: %v", err)
	}
}

func TestSafetensorsIsPreferred(t *testing.T) {
	dir := copyFixture(t, "safetensors-shards")
	writeFile(t, dir, "pytorch_model.bin", "never opened")
	if _, ok := mustOpen(t, dir).Tensor("embed"); !ok {
		t.Error("embed is missing")
	}
}

// In NVFP4, each of an expert's three matrices is four tensors. Blanks stand for their entries, which would be slow to write.
func TestTheLimitsAreAboveModelsWithManyExperts(t *testing.T) {
	const (
		shard = "model-00001-of-00011.safetensors"
		name  = `"model.language_model.layers.10.mlp.experts.100.down_proj.weight_scale"`
	)
	blanks := func(layers, experts int, entry string) string {
		return strings.Repeat(" ", layers*experts*3*4*len(entry))
	}
	index := blanks(60, 512, `    `+name+`: "`+shard+`",`)                                                             // Qwen3.5-397B-A17B
	header := blanks(40, 256, name+`:{"dtype":"F8_E4M3","shape":[2048,32],"data_offsets":[10000000000,10000065536]},`) // Qwen3.6-35B-A3B in one file
	dir := t.TempDir()
	writeFile(t, dir, safetensorsName+indexSuffix, `{"weight_map":{"a":"`+shard+`"}}`+index)
	writeFile(t, dir, shard, safetensorsWith(`{"a":{"dtype":"F32","shape":[2],"data_offsets":[0,8]}}`+header))
	if _, ok := mustOpen(t, dir).Tensor("a"); !ok {
		t.Error("the tensor is missing")
	}
}
