package checkpoint

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
)

// A safetensors file is a 64-bit header length, a JSON header, then the data.
const (
	lengthBytes    = 8
	maxHeaderBytes = 100_000_000 // the format's own limit
	maxEntryBytes  = 4 << 10
)

var dtypeName = regexp.MustCompile(`^[A-Z0-9_]{1,16}$`)

func listSafetensors(file *weightFile) (map[string]*Tensor, error) {
	prefix, err := file.read(0, lengthBytes)
	if err != nil {
		return nil, err
	}
	length := binary.LittleEndian.Uint64(prefix)
	if length > maxHeaderBytes {
		return nil, fmt.Errorf("not a safetensors file: its header claims %d bytes, and the limit is %d", length, maxHeaderBytes)
	}
	header, err := file.read(lengthBytes, int64(length))
	if err != nil {
		return nil, err
	}
	var entries map[string]json.RawMessage
	if err := json.Unmarshal(header, &entries); err != nil {
		return nil, errors.New("not a safetensors file: its header is not a JSON object")
	}
	delete(entries, "__metadata__")

	dataStart := lengthBytes + int64(length)
	var dataBytes int64
	tensors := map[string]*Tensor{}
	for _, name := range slices.Sorted(maps.Keys(entries)) {
		tensor, err := parseSafetensorsEntry(entries[name])
		if err != nil {
			return nil, tensorError(name, err)
		}
		dataBytes = max(dataBytes, tensor.offset+tensor.size)
		tensor.Name, tensor.file = name, file
		tensor.offset += dataStart
		tensors[name] = tensor
	}
	// Two writers that appended to one download leave a good header before mixed-up weights.
	if extra := file.size - dataStart - dataBytes; extra > 0 && dataBytes >= 0 && len(tensors) > 0 {
		return nil, fmt.Errorf("damaged: %d bytes follow its last tensor; delete it and download it again", extra)
	}
	return tensors, file.checkHolds(dataStart, dataBytes)
}

// parseSafetensorsEntry returns a tensor whose offset counts from the header's end.
func parseSafetensorsEntry(raw []byte) (*Tensor, error) {
	var entry struct {
		DType   DType   `json:"dtype"`
		Shape   []int   `json:"shape"`
		Offsets []int64 `json:"data_offsets"`
	}
	if len(raw) > maxEntryBytes || json.Unmarshal(raw, &entry) != nil ||
		!dtypeName.MatchString(string(entry.DType)) || entry.Shape == nil || len(entry.Offsets) != 2 {
		return nil, errors.New("its header entry needs a dtype, a shape and two data_offsets")
	}
	begin, end := entry.Offsets[0], entry.Offsets[1]
	if begin < 0 || end < begin {
		return nil, fmt.Errorf("impossible data_offsets %v", entry.Offsets)
	}
	width, known := elementBytes[entry.DType]
	size, err := byteSize(entry.Shape, max(width, 1))
	if err != nil {
		return nil, err
	}
	if known && size != end-begin {
		return nil, fmt.Errorf("%s %v takes %d bytes, but data_offsets span %d", entry.DType, entry.Shape, size, end-begin)
	}
	return &Tensor{DType: entry.DType, Shape: entry.Shape, offset: begin, size: end - begin}, nil
}
