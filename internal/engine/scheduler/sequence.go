package scheduler

import (
	"slices"

	"github.com/baton-serving/baton/internal/blockname"
	"github.com/baton-serving/baton/internal/device"
	"github.com/baton-serving/baton/internal/request"
)

// KVSource says where a sequence gets the KV that the prefix cache lacks, for the
// tokens that it starts with.
type KVSource uint8

// The sources.
const (
	// Compute means that the KV is computed here.
	Compute KVSource = iota
	// Import means that another worker sends it. The last token is computed again, for its logits.
	Import
	// ImportWithToken means that the other worker also samples the next token, which Supply brings.
	// With a recurrent state the last token is still computed again.
	ImportWithToken
)

// KVDestination says where that KV is needed.
type KVDestination uint8

// The destinations.
const (
	// Local means that the sequence generates its output here.
	Local KVDestination = iota
	// Export means that it ends after one token, and another worker reads its blocks until Unpin.
	Export
)

// Sequence is one request as the scheduler sees it: tokens known, and how many
// of them are computed. Callers read it and leave changes to the Scheduler,
// except where a field says otherwise.
type Sequence struct {
	Tokens   []int32
	Computed int
	// Blocks is [run of BlockSize positions][group]. A group with a window has
	// NoBlock before it, and in the part of a prompt that no step is near yet.
	Blocks []device.BlockID
	// State has the blocks of its recurrent state, from admission on. An export
	// ends with the state before its last prompt token there, and an import begins so.
	State []device.BlockID
	// Source and Destination never change, so any goroutine may read them.
	Source      KVSource
	Destination KVDestination
	Phase       Phase
	// Segment is the part of Blocks that a load may write. It is set until Loaded, and
	// keeps the blocks as pinned does.
	Segment *Segment
	// Counts covers the tokens that were known when the sequence was added. Each is
	// counted once, however often the sequence is preempted.
	Counts request.PromptSources
	// Priority and ScoresPrompt may be set before Add. A lower priority is admitted
	// sooner and preempted later.
	Priority int32
	// ScoresPrompt says that the logits of every prompt token are needed.
	ScoresPrompt bool
	// Stalled may be set between steps. The sequence then keeps its place and any
	// blocks, and is left out of plans. Others may be admitted before it.
	Stalled bool

	// pinned means that a transfer may be using the blocks. They are then neither
	// preempted nor released, even if the sequence has finished.
	pinned bool
	// awaitsToken means that Supply has yet to be called. It may come in any phase.
	awaitsToken bool
	// foreign marks KV from other kernels. Neither it nor anything computed on
	// top of it may enter the prefix cache.
	foreign bool
	initial int
	root    blockname.Name
	names   []blockname.Name
	// published and branch count runs. branch is that of the sequence's prefixHit.
	published, branch int
	snapshots         snapshots
}

// NewSequence returns a sequence that owns tokens. It may import or export, but not both.
func NewSequence(root blockname.Name, tokens []int32, source KVSource, destination KVDestination) *Sequence {
	return &Sequence{
		Tokens: tokens, Source: source, Destination: destination,
		pinned: source != Compute || destination == Export, awaitsToken: source == ImportWithToken,
		initial: len(tokens), root: root,
	}
}

// HeldBlocks counts the blocks that the sequence has.
func (s *Sequence) HeldBlocks() (held int) {
	for _, id := range s.Blocks {
		if id != device.NoBlock {
			held++
		}
	}
	return held + len(s.State)
}

func (s *Sequence) uncomputed() int { return len(s.Tokens) - s.Computed }

// scoring reports whether the sequence is computing a prompt that it must score.
func (s *Sequence) scoring() bool { return s.ScoresPrompt && len(s.Tokens) == s.initial }

// reusable is how many tokens may come from a cache or a transfer. A token must
// be computed here if its logits are needed here.
func (s *Sequence) reusable() int {
	if s.scoring() {
		return 0
	}
	if s.awaitsToken {
		return len(s.Tokens)
	}
	return len(s.Tokens) - 1
}

// advance moves Computed forward and credits what is new to counter.
func (s *Sequence) advance(to int, counter *int) {
	s.Computed = to
	*counter += max(0, min(to, s.initial)-s.Counts.Total())
}

// Prefix returns the names of the runs that the sequence has put in the prefix cache, or found there.
func (s *Sequence) Prefix() []blockname.Name { return s.names[:s.published] }

// origin says how a complete run got its name.
func (s *Sequence) origin(run, blockSize int) blockname.Origin {
	origin := blockname.Origin{Root: s.root, Parent: s.root, Tokens: s.Tokens[run*blockSize:][:blockSize]}
	if run > 0 {
		origin.Parent = s.names[run-1]
	}
	return origin
}

// blockNames returns the names of the first count complete runs.
func (s *Sequence) blockNames(count, blockSize int) []blockname.Name {
	s.names = slices.Grow(s.names, max(0, count-len(s.names)))
	for i := len(s.names); i < count; i++ {
		parent := s.root
		if i > 0 {
			parent = s.names[i-1]
		}
		s.names = append(s.names, parent.Extend(s.Tokens[i*blockSize:(i+1)*blockSize]))
	}
	return s.names[:count]
}
