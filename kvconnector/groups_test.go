package kvconnector

import (
	"slices"
	"testing"
)

func TestGroupsHaveOneSpelling(t *testing.T) {
	for text, want := range map[string][]Group{
		"":                    {{Layers: 5}},
		"5:window=128":        {{Layers: 5, Window: 128}},
		"3:window=128,2:full": {{Layers: 3, Window: 128}, {Layers: 2}},
		"3:full,2:state=99":   {{Layers: 3}, {Layers: 2, Blocks: 99}},
		"5:state=1":           {{Layers: 5, Blocks: 1}},
		"3:full,2:state=0":    nil,
		"3:full,2:state=-1":   nil,
		"5:state=16777217":    nil,
		"3:full,2:7":          nil,
		"5:full":              nil,
		"3:window=128":        nil,
		"5:window=0":          nil,
		"5:window=-1":         nil,
		"5:window=8,0:full":   nil,
		"3:full,2:latent":     nil,
		"03:full,2:full":      nil,
	} {
		got, err := Format{Layers: 5, Groups: text}.ParseGroups()
		if !slices.Equal(got, want) || (err == nil) != (want != nil) || (err == nil && DescribeGroups(got) != text) {
			t.Errorf("%q gave %v and %v, want %v", text, got, err, want)
		}
	}
}
