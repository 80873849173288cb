package handoff

import "github.com/baton-serving/baton/kvconnector"

// Layer is the place of one of a format's layers.
type Layer struct {
	// Group is the index of the layer's group, and Index that of the layer within it.
	Group, Index int
	of           kvconnector.Group
}

// LayersOf returns an entry for each layer of a format.
func LayersOf(format kvconnector.Format) (layers []Layer, err error) {
	groups, err := format.ParseGroups()
	for i, group := range groups {
		for index := range group.Layers {
			layers = append(layers, Layer{Group: i, Index: index, of: group})
		}
	}
	return layers, err
}

// leftInGroup counts the layers from this one to the end of its group.
func (l Layer) leftInGroup() int { return l.of.Layers - l.Index }

// inOneGroup reports whether a chunk has layers, all of which exist and are of one group.
func (s *settings) inOneGroup(chunk Chunk) bool {
	return chunk.Layer >= 0 && chunk.Layer < len(s.layers) && chunk.Layers >= 1 && chunk.Layers <= s.layers[chunk.Layer].leftInGroup()
}

// span is a layer's blocks from next up to, and not including, end.
type span struct{ next, end int }

// spans returns, for each layer, the blocks that a want from first asks for.
func (s *settings) spans(prompt kvconnector.Prompt, first int) []span {
	spans := make([]span, len(s.layers))
	for i, layer := range s.layers {
		spans[i].next, spans[i].end = s.format.Span(layer.of, first, prompt.Tokens)
	}
	return spans
}

// finalBlocks counts the blocks of a layer that will not change once it has been computed for so many tokens.
func (s *settings) finalBlocks(layer int, prompt kvconnector.Prompt, tokens int) int {
	group := s.layers[layer].of
	switch {
	case tokens >= prompt.Tokens:
		_, end := s.format.Span(group, 0, prompt.Tokens)
		return end
	case group.Blocks != 0: // every token changes all of a state
		return 0
	}
	return tokens / s.format.BlockSize
}
