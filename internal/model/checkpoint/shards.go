package checkpoint

import (
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"unicode"

	"github.com/baton-serving/baton/internal/jsonfile"
)

const (
	indexSuffix   = ".index.json"
	maxIndexBytes = 256 << 20 // room for two million tensors; Qwen3.5-397B has 370,000 in NVFP4
)

// ShardNames returns the files that the index at path lists, sorted. Each is a
// relative path inside the index's folder.
func ShardNames(path string) ([]string, error) {
	shardOf, err := readIndex(path)
	if err != nil {
		return nil, err
	}
	return slices.Compact(slices.Sorted(maps.Values(shardOf))), nil
}

// readIndex returns the shard that holds each tensor.
func readIndex(path string) (map[string]string, error) {
	file, err := openWeightFile(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	if err := file.checkNotPlaceholder(); err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	if file.size > maxIndexBytes {
		return nil, fmt.Errorf("%s: larger than the limit of %d bytes for an index", path, maxIndexBytes)
	}
	data, err := file.read(0, file.size)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	var index struct {
		WeightMap map[string]string `json:"weight_map"`
	}
	if err := jsonfile.Decode(path, data, &index); err != nil {
		return nil, err
	}
	if len(index.WeightMap) == 0 {
		return nil, fmt.Errorf("%s: weight_map lists no tensors", path)
	}
	for _, shard := range index.WeightMap {
		// The check is on the name alone: in the hub cache, every file is a link
		// that leaves its folder.
		if !filepath.IsLocal(shard) || strings.ContainsFunc(shard, unicode.IsControl) {
			return nil, fmt.Errorf("%s: shard %.100q is not a file inside the folder", path, shard)
		}
	}
	return index.WeightMap, nil
}

func (c *Checkpoint) openShards(indexPath string, format format) error {
	shardOf, err := readIndex(indexPath)
	if err != nil {
		return err
	}
	opened := map[string]map[string]*Tensor{}
	for _, name := range slices.Sorted(maps.Keys(shardOf)) {
		path := filepath.Join(filepath.Dir(indexPath), shardOf[name])
		if opened[path] == nil {
			if opened[path], err = c.openFile(path, format); err != nil {
				return fmt.Errorf("%w (a shard listed in %s)", err, filepath.Base(indexPath))
			}
		}
		tensor, ok := opened[path][name]
		if !ok {
			return fmt.Errorf("%s: lacks tensor %.100q, which %s places there", path, name, filepath.Base(indexPath))
		}
		c.tensors[name] = tensor
	}
	return nil
}
