package kvconnector

import (
	"fmt"
	"strconv"
	"strings"
)

// Group is consecutive layers that share their blocks. The groups of a [Format]
// cover its layers in order.
type Group struct {
	Layers int
	// Window, if not 0, is the number of positions that a token sees, its own
	// included. Only the blocks that the prompt's last token sees travel.
	Window int
	// Blocks, if not 0, makes the group a recurrent state, which has no Window. It has so
	// many blocks for any prompt, numbered from 0, and they have no token slots. All of them
	// travel, but a layer's only once it has been computed for the whole prompt.
	Blocks int
}

// MaxStateBlocks bounds [Group.Blocks].
const MaxStateBlocks = 1 << 24

// DescribeGroups returns the value of [Format.Groups], such as "12:window=128,12:full"
// or "8:full,8:state=99". It is empty for one full group.
func DescribeGroups(groups []Group) string {
	if len(groups) == 1 && groups[0] == (Group{Layers: groups[0].Layers}) {
		return ""
	}
	names := make([]string, len(groups))
	for i, group := range groups {
		switch {
		case group.Blocks != 0:
			names[i] = fmt.Sprintf("%d:state=%d", group.Layers, group.Blocks)
		case group.Window != 0:
			names[i] = fmt.Sprintf("%d:window=%d", group.Layers, group.Window)
		default:
			names[i] = fmt.Sprintf("%d:full", group.Layers)
		}
	}
	return strings.Join(names, ",")
}

// ParseGroups is the inverse of [DescribeGroups]. It refuses any other spelling, a kind
// of group that it does not know, and groups that do not add up to the format's layers.
func (f Format) ParseGroups() ([]Group, error) {
	if f.Groups == "" {
		return []Group{{Layers: f.Layers}}, nil
	}
	var groups []Group
	left := f.Layers
	for name := range strings.SplitSeq(f.Groups, ",") {
		// What is not a number reads as 0, and is found out when the groups are spelled again.
		count, kind, _ := strings.Cut(name, ":")
		layers, _ := strconv.Atoi(count)
		window, _ := strconv.Atoi(strings.TrimPrefix(kind, "window="))
		blocks, _ := strconv.Atoi(strings.TrimPrefix(kind, "state="))
		if layers < 1 || layers > left || window < 0 || blocks < 0 || blocks > MaxStateBlocks {
			break
		}
		groups, left = append(groups, Group{Layers: layers, Window: window, Blocks: blocks}), left-layers
	}
	if left != 0 || DescribeGroups(groups) != f.Groups {
		return nil, fmt.Errorf("%q does not describe groups of %d layers in all", f.Groups, f.Layers)
	}
	return groups, nil
}

// FirstBlock returns the first block of a group that can travel, for a prompt of so many tokens.
func (f Format) FirstBlock(group Group, tokens int) int {
	if group.Window == 0 {
		return 0
	}
	return max(0, tokens-group.Window) / f.BlockSize
}

// Span returns the blocks of a group that travel, from and not including end, for
// a prompt of so many tokens whose importer wants its blocks from first on.
func (f Format) Span(group Group, first, tokens int) (from, end int) {
	if group.Blocks != 0 {
		return 0, group.Blocks
	}
	return max(first, f.FirstBlock(group, tokens)), f.Blocks(tokens)
}
