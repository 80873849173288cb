package kvindex

import (
	"cmp"
	"slices"
	"unsafe"

	"github.com/baton-serving/baton/internal/blockname"
)

// setOverhead allows for a set's record and its entry in the map, with their room to grow.
const setOverhead = 160

// member is a holder's number and the medium in which it has a block.
type member uint32

func memberOf(holder int, medium blockname.Medium) member { return member(holder)<<2 | member(medium) }
func (m member) holder() int                              { return int(m >> 2) }
func (m member) medium() blockname.Medium                 { return blockname.Medium(m & 3) }

type setID uint32

const noHolders setID = 0

// sets stores each distinct list of members once. The blocks of a prefix mostly have
// the same holders, so a block costs the same however many workers have it.
type sets struct {
	all             []set
	byMembers       map[string]setID
	unused          []setID
	bytes, maxBytes int
}

type set struct {
	// members are in order of holder, and never change.
	members []member
	blocks  int
}

func newSets(maxBytes int) sets {
	return sets{all: []set{noHolders: {}}, byMembers: map[string]setID{}, maxBytes: maxBytes}
}

// text views members as a map's key, without a copy.
func text(members []member) string {
	return unsafe.String((*byte)(unsafe.Pointer(unsafe.SliceData(members))), 4*len(members))
}

// acquire counts one more block with these members. It fails if that needs a new set and there is no room.
func (s *sets) acquire(members []member) (id setID, ok bool) {
	if len(members) == 0 {
		return noHolders, true
	}
	id, known := s.byMembers[text(members)]
	if !known {
		if s.bytes+setOverhead+4*len(members) > s.maxBytes {
			return noHolders, false
		}
		s.bytes += setOverhead + 4*len(members)
		if last := len(s.unused) - 1; last >= 0 {
			id, s.unused = s.unused[last], s.unused[:last]
		} else {
			id, s.all = setID(len(s.all)), append(s.all, set{})
		}
		s.all[id].members = slices.Clone(members)
		s.byMembers[text(s.all[id].members)] = id
	}
	s.all[id].blocks++
	return id, true
}

func (s *sets) release(id setID) {
	if id == noHolders {
		return
	}
	released := &s.all[id]
	released.blocks--
	if released.blocks == 0 {
		delete(s.byMembers, text(released.members))
		s.bytes -= setOverhead + 4*len(released.members)
		released.members, s.unused = nil, append(s.unused, id)
	}
}

// placed changes members so that holder has the medium, which may be Nowhere.
func placed(members []member, holder int, medium blockname.Medium) []member {
	i, found := slices.BinarySearchFunc(members, holder, func(m member, holder int) int { return cmp.Compare(m.holder(), holder) })
	if found {
		members = slices.Delete(members, i, i+1)
	}
	if medium == blockname.Nowhere {
		return members
	}
	return slices.Insert(members, i, memberOf(holder, medium))
}
