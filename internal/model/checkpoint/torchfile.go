package checkpoint

import (
	"archive/zip"
	"bufio"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math/big"
	"slices"
	"strings"

	"github.com/nlpodyssey/gopickle/types"
)

// extent is the part of a file that holds one storage.
type extent struct{ offset, size int64 }

var errBigEndian = errors.New("saved on a big-endian machine, which is unsupported")

// listTorch reads either container of torch.save. Both hold a pickle of views
// and, apart from it, the storages that the views point into.
func listTorch(file *weightFile) (map[string]*Tensor, error) {
	switch {
	case file.hasAt(0, "PK\x03\x04"):
		return listTorchZip(file)
	case file.hasAt(0, "\x80"):
		return listTorchLegacy(file)
	case file.hasAt(257, "ustar"):
		return nil, errors.New("PyTorch's tar format is unsupported; save the model again as safetensors")
	}
	return nil, errors.New("not a PyTorch checkpoint, or a truncated one")
}

// listTorchZip reads the format of PyTorch 1.6 and later: ROOT/data.pkl, and
// one uncompressed ROOT/data/KEY per storage.
func listTorchZip(file *weightFile) (map[string]*Tensor, error) {
	archive, err := zip.NewReader(file, file.size)
	if err != nil {
		return nil, fmt.Errorf("truncated or damaged: %w", err)
	}
	var state *stateDict
	extents := map[string]extent{}
	for _, entry := range archive.File {
		_, name, _ := strings.Cut(entry.Name, "/")
		key, isStorage := strings.CutPrefix(name, "data/")
		switch {
		case isStorage:
			extents[key], err = zipExtent(entry)
		case name == "data.pkl" && state == nil:
			state, err = zipStateDict(entry)
		case name == "byteorder" && entry.UncompressedSize64 == uint64(len("big")):
			return nil, errBigEndian
		}
		if err != nil {
			return nil, fmt.Errorf("entry %.100q: %w", entry.Name, err)
		}
	}
	if state == nil {
		return nil, errors.New("a zip archive but not a PyTorch checkpoint: it has no data.pkl")
	}
	return state.locate(file, extents)
}

func zipExtent(entry *zip.File) (extent, error) {
	if entry.Method != zip.Store {
		return extent{}, errors.New("compressed storages are unsupported; save the model again as safetensors")
	}
	offset, err := entry.DataOffset()
	return extent{offset, int64(entry.CompressedSize64)}, err
}

func zipStateDict(entry *zip.File) (*stateDict, error) {
	reader, err := entry.Open()
	if err != nil {
		return nil, err
	}
	defer reader.Close()
	buffered := bufio.NewReader(reader)
	state, err := readStateDict(buffered)
	if err != nil {
		return nil, err
	}
	// The zip reader compares checksums only on reaching the entry's end.
	if _, err := buffered.ReadByte(); !errors.Is(err, io.EOF) {
		return nil, errors.New("damaged: wrong checksum or length")
	}
	return state, nil
}

// listTorchLegacy reads the older format: five pickles (magic number, version,
// system, state dict, storage keys), then for each key an element count and data.
func listTorchLegacy(file *weightFile) (map[string]*Tensor, error) {
	section := io.NewSectionReader(file, 0, file.size)
	reader := bufio.NewReader(section)
	if err := readLegacyPreamble(reader); err != nil {
		return nil, err
	}
	state, err := readStateDict(reader)
	if err != nil {
		return nil, err
	}
	value, err := unpickle(reader, nil)
	if err != nil {
		return nil, err
	}
	keys, ok := value.(*types.List)
	if !ok {
		return nil, errors.New("damaged: no list of storages")
	}
	offset, err := section.Seek(-int64(reader.Buffered()), io.SeekCurrent)
	if err != nil {
		return nil, err
	}

	extents := map[string]extent{}
	for _, item := range *keys {
		key, _ := item.(string)
		stored, ok := state.storages[key]
		if !ok {
			return nil, fmt.Errorf("damaged: no tensor uses storage %.100q", key)
		}
		count, err := file.read(offset, lengthBytes)
		if err != nil {
			return nil, err
		}
		if binary.LittleEndian.Uint64(count) != uint64(stored.elements) {
			return nil, fmt.Errorf("damaged: storage %.100q has the wrong length", key)
		}
		offset += lengthBytes
		if err := file.checkHolds(offset, stored.size); err != nil {
			return nil, err
		}
		extents[key] = extent{offset, stored.size}
		offset += stored.size
	}
	return state.locate(file, extents)
}

func readLegacyPreamble(reader *bufio.Reader) error {
	const magic, version = "1950a86a20f9469cfc6c", 1001
	value, err := unpickle(reader, nil)
	if err != nil {
		return err
	}
	if number, ok := value.(*big.Int); !ok || number.Text(16) != magic {
		return errors.New("a pickle but not a PyTorch checkpoint")
	}
	if value, err = unpickle(reader, nil); err != nil {
		return err
	}
	if value != version {
		return errors.New("unsupported version of PyTorch's legacy format")
	}
	if value, err = unpickle(reader, nil); err != nil {
		return err
	}
	if slices.Contains(dictEntries(value), types.DictEntry{Key: "little_endian", Value: false}) {
		return errBigEndian
	}
	return nil
}
