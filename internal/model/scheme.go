package model

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/dlclark/regexp2/v2"

	"github.com/baton-serving/baton/internal/device"
	"github.com/baton-serving/baton/internal/model/checkpoint"
)

// A scheme is one way in which checkpoints save a quantized weight.
type scheme struct {
	// name is the format as people call it, whichever tool saved it.
	name string
	code device.Code
	// So many rows and columns share a scale. 0 means all.
	rows, group int

	// These follow the weight's name in the names of its tensors. Any of scales may.
	codes, factor string
	scales        []string
	codeType      checkpoint.DType
	scaleTypes    []checkpoint.DType
	// factorDivides says that the factor is saved as its inverse.
	factorDivides bool
	// wholeGroups is the size of a group if each has a dimension of its own among the codes, or else 0.
	wholeGroups int

	// The config says that it applies to the layers that match a target and nothing
	// that is ignored. Only dummy weights and estimates go by this.
	targets, ignored []*regexp2.Regexp
	// listed has further targets, by [listedName]. There may be too many to try each as a pattern.
	listed map[string]bool
}

const packedSuffix = "_packed"

// exponentTypes are those of a scale that is a power of two.
var exponentTypes = []checkpoint.DType{checkpoint.U8, checkpoint.F8E8M0}

// fp8Scheme takes "weight_scale_inv" too, which multiplies, whatever its name says.
func fp8Scheme(rows, group int) *scheme {
	return &scheme{
		name: "fp8", code: device.E4M3, rows: rows, group: group,
		scales: []string{"_scale", "_scale_inv"}, codeType: checkpoint.F8E4M3, scaleTypes: append(slices.Clone(floatTypes), checkpoint.F8E8M0),
	}
}

func mxfp4Scheme(codes, scales string) *scheme {
	return &scheme{name: "mxfp4", code: device.E2M1, rows: 1, group: 32, codes: codes, scales: []string{scales}, codeType: checkpoint.U8, scaleTypes: exponentTypes}
}

func nvfp4Scheme(codes, factor string, divides bool) *scheme {
	return &scheme{
		name: "nvfp4", code: device.E2M1, rows: 1, group: 16, codes: codes, scales: []string{"_scale"}, factor: factor, factorDivides: divides,
		codeType: checkpoint.U8, scaleTypes: []checkpoint.DType{checkpoint.F8E4M3},
	}
}

func int4Scheme(group int) *scheme {
	return &scheme{name: "int4", code: device.Int4, rows: 1, group: group, codes: packedSuffix, scales: []string{"_scale"}, codeType: checkpoint.I32, scaleTypes: floatTypes}
}

// covers reports whether the config applies the scheme to the layer of a tensor.
func (s *scheme) covers(tensor string) bool {
	layer, _, _ := strings.Cut(tensor, ".weight")
	matches := func(pattern *regexp2.Regexp) bool {
		found, _ := pattern.MatchString(layer) // one that takes too long does not match
		return found
	}
	return (s.listed[listedName(layer)] || slices.ContainsFunc(s.targets, matches)) && !slices.ContainsFunc(s.ignored, matches)
}

// listedName is a layer's name, but the same for all experts of a mixture, which tools list one by one or as a whole.
func listedName(layer string) string {
	name, _, _ := strings.Cut(layer+".", ".experts.")
	return name
}

// layerPatterns compiles a config's list of layers. An entry is "Linear" for all, a regular
// expression after "re:", or whole parts of a name, in which * stands for anything.
func layerPatterns(entries ...string) (patterns []*regexp2.Regexp, err error) {
	for _, entry := range entries {
		text := `(^|\.)` + strings.ReplaceAll(regexp.QuoteMeta(entry), `\*`, ".*") + `($|\.)`
		if expression, ok := strings.CutPrefix(entry, "re:"); ok {
			text = "^(?:" + expression + ")"
		} else if entry == "Linear" {
			text = ""
		}
		pattern, err := regexp2.Compile(text)
		if err != nil {
			return nil, fmt.Errorf("the layer pattern %.100q is not valid", entry)
		}
		pattern.MatchTimeout = 100 * time.Millisecond
		patterns = append(patterns, pattern)
	}
	return patterns, nil
}
