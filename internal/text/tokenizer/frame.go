package tokenizer

import (
	"errors"
	"fmt"
	"slices"
)

// frame holds the ids that the post-processor puts around a prompt.
type frame struct{ before, after []int32 }

func newFrame(processor *component, vocab *vocabulary) (frame, error) {
	var whole frame
	for _, step := range processor.steps() {
		switch step.Type {
		case "ByteLevel": // It only adjusts offsets.
		case "TemplateProcessing":
			outer, err := templateFrame(step, vocab)
			if err != nil {
				return frame{}, fmt.Errorf("post_processor: %w", err)
			}
			whole = frame{slices.Concat(outer.before, whole.before), slices.Concat(whole.after, outer.after)}
		default:
			return frame{}, unsupported("post_processor", step.Type)
		}
	}
	return whole, nil
}

func templateFrame(template *component, vocab *vocabulary) (frame, error) {
	var f frame
	side, sequences := &f.before, 0
	for _, item := range template.Single {
		if item.SpecialToken == nil {
			side = &f.after
			sequences++
			continue
		}
		name := item.SpecialToken.ID
		ids := []int32{vocab.addedID(name)}
		if listed, ok := template.SpecialTokens[name]; ok {
			ids = listed.IDs
		}
		for _, id := range ids {
			if id < 0 || int(id) >= len(vocab.tokens) {
				return frame{}, fmt.Errorf("token %q is not in the vocabulary", name)
			}
		}
		*side = append(*side, ids...)
	}
	if sequences != 1 {
		return frame{}, errors.New("the template must hold the text exactly once")
	}
	return f, nil
}
