package scheduler

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/baton-serving/baton/internal/blockname"
	"github.com/baton-serving/baton/internal/device"
	"github.com/baton-serving/baton/internal/request"
)

// world drives a scheduler at random over a pool whose slots hold a digest of their
// group and the tokens that they were computed from, so a wrong or stale block shows.
type world struct {
	*testing.T
	*Scheduler
	random *rand.Rand
	slots  []uint64
	all    []*Sequence
	limits map[*Sequence]int
	// admitted has each sequence's table as it was at admission, which is all that a transfer knows.
	admitted map[*Sequence][]device.BlockID
	// prefixes has the tokens of each name that a load has met.
	prefixes map[blockname.Name][]int32
	// names are those of the last load.
	names []blockname.Name
	// lent and preloading await their Return.
	lent, preloading []*Segment
	// named has what each block of a snapshot held when it got its name, and resumed counts the steps that read one.
	named   map[int32]uint64
	resumed int
	// accepted and rejected count drafts.
	accepted, rejected int
}

func digest(group int, tokens []int32) uint64 {
	sum := uint64(group)
	for _, token := range tokens {
		sum = sum*1_000_003 + uint64(token) + 1
	}
	return sum
}

func (w *world) slot(table []device.BlockID, group, position int) *uint64 {
	block := table[position/w.cfg.BlockSize*len(w.cfg.Groups)+group]
	if block == device.NoBlock {
		w.Fatalf("position %d of group %d has no block", position, group)
	}
	return &w.slots[int(block)*w.cfg.BlockSize+position%w.cfg.BlockSize]
}

func firstSeen(g Group, position int) int {
	return device.KVLayer{Window: g.Window}.FirstSeen(position)
}

// compute reads what a chunk attends to and writes its own positions.
func (w *world) compute(chunk Chunk, table []device.BlockID) {
	for group, g := range w.cfg.Groups {
		for position := firstSeen(g, chunk.Start); position < chunk.End; position++ {
			slot, right := w.slot(table, group, position), digest(group, chunk.Seq.Tokens[:position+1])
			if position >= chunk.Start {
				*slot = right
			}
			if *slot != right {
				w.Fatalf("position %d of group %d holds another's KV", position, group)
			}
		}
	}
}

// eachStateSlot visits a slot in each block of a recurrent state, with its right value after tokens.
func (w *world) eachStateSlot(state []device.BlockID, tokens []int32, visit func(slot *uint64, right uint64)) {
	if len(state) != w.cfg.StateBlocks {
		w.Fatalf("a state has %d blocks", len(state))
	}
	for index, id := range state {
		visit(&w.slots[int(id)*w.cfg.BlockSize], digest(len(w.cfg.Groups)+index, tokens))
	}
}

// recur reads the state that a chunk starts from and writes its saves.
func (w *world) recur(chunk Chunk, state ChunkState) {
	if chunk.Start > 0 {
		w.eachStateSlot(state.From, chunk.Seq.Tokens[:chunk.Start], w.expect("a step reads another's state"))
	}
	if !slices.Equal(state.From, state.Saves[len(state.Saves)-1-len(chunk.Drafts)].Blocks) {
		w.resumed++
	}
	earliest := chunk.Start
	for i, save := range state.Saves {
		if i == device.MaxStateSaves || save.Tokens < earliest || save.Tokens > chunk.End {
			w.Fatalf("a device would refuse the saves %v of %+v", state.Saves, chunk)
		}
		w.eachStateSlot(save.Blocks, chunk.Seq.Tokens[:save.Tokens], put)
		earliest = save.Tokens
	}
}

func (w *world) expect(failure string) func(slot *uint64, right uint64) {
	return func(slot *uint64, right uint64) {
		if *slot != right {
			w.Fatal(failure)
		}
	}
}

// observe checks that no snapshot changes while a tier may be copying it.
func (w *world) observe(change blockname.Change) {
	slot := &w.slots[int(change.ID)*w.cfg.BlockSize]
	if change.Group == len(w.cfg.Groups) && change.Removed {
		w.expect("a snapshot was written after it was published")(slot, w.named[change.ID])
	}
	w.named[change.ID] = *slot
}

// transferred visits the slots from start to end that a transfer moves, each with its right value.
func (w *world) transferred(seq *Sequence, start, end int, visit func(slot *uint64, right uint64)) {
	for group, g := range w.cfg.Groups {
		for position := max(start, firstSeen(g, seq.initial-1)/w.cfg.BlockSize*w.cfg.BlockSize); position < end; position++ {
			visit(w.slot(w.admitted[seq], group, position), digest(group, seq.Tokens[:position+1]))
		}
	}
	if end == seq.initial {
		w.eachStateSlot(seq.State, seq.Tokens[:end-1], visit)
	}
}

func (w *world) arrive() {
	room := w.cfg.PoolTokens(60)
	tokens := make([]int32, 1+w.random.IntN(room-2))
	for i := range tokens {
		tokens[i] = int32(w.random.IntN(32) / 31) // mostly alike, so that prefixes are shared
	}
	source, destination := Compute, Local
	switch w.random.IntN(3) {
	case 1:
		destination = Export
	case 2:
		source = []KVSource{ImportWithToken, Import}[w.random.IntN(2)]
	}
	seq := NewSequence(blockname.Name{}, tokens, source, destination)
	seq.Priority, seq.ScoresPrompt = w.random.Int32N(3), !seq.awaitsToken && w.random.IntN(4) == 0
	w.limits[seq] = len(tokens) + 2 + w.random.IntN(room-len(tokens)-1)
	w.all = append(w.all, seq)
	w.Add(seq)
}

// step runs a plan, and at times the ones after it with a step in flight.
func (w *world) step() {
	plan := w.Plan()
	for _, seq := range plan.Admitted {
		w.admitted[seq] = slices.Clone(seq.Blocks)
	}
	if plan.OnlyDecodes() && w.random.IntN(3) == 0 {
		w.speculate(plan)
		return
	}
	for tables := tablesOf(plan); plan != nil; {
		var ahead *Plan
		if w.random.IntN(2) == 0 {
			ahead = w.PlanAhead(plan, func(seq *Sequence) bool { return len(seq.Tokens)+1 < w.limits[seq] })
		}
		launched := tablesOf(ahead)
		for i, chunk := range plan.Chunks {
			w.compute(chunk, tables[i])
			if plan.States != nil {
				w.recur(chunk, plan.States[i])
			}
		}
		w.land(plan)
		plan, tables = ahead, launched
	}
}

// tablesOf copies a plan's tables, as a device does at its launch.
func tablesOf(plan *Plan) (tables [][]device.BlockID) {
	if plan != nil {
		for _, chunk := range plan.Chunks {
			tables = append(tables, slices.Clone(chunk.Seq.Blocks))
		}
	}
	return tables
}

func (w *world) land(plan *Plan) {
	w.Record(plan, 0)
	for _, chunk := range plan.Chunks {
		w.expectSlid(chunk.Seq)
		if chunk.Sampled > 0 && chunk.Seq.Phase == Running {
			w.draw(chunk.Seq)
		}
	}
}

func (w *world) draw(seq *Sequence) {
	w.Append(seq, int32(w.random.IntN(2)))
	stops := w.random.IntN(16) == 0 // which a step that is in flight could not know
	if stops || seq.Destination == Export || len(seq.Tokens) == w.limits[seq] {
		w.Finish(seq)
	}
}

// speculate runs a plan with random drafts. A wrong one leaves wrong KV and state, which no later step may read.
func (w *world) speculate(plan *Plan) {
	for i, chunk := range plan.Chunks {
		drafts := make([]int32, min(w.random.IntN(7), w.DraftLimit(plan, i), w.limits[chunk.Seq]-len(chunk.Seq.Tokens)-1))
		for j := range drafts {
			drafts[j] = int32(w.random.IntN(2))
		}
		w.AddDrafts(plan, i, drafts)
	}
	for i, chunk := range plan.Chunks {
		guessed := *chunk.Seq
		guessed.Tokens = slices.Concat(guessed.Tokens, chunk.Drafts)
		chunk.Seq, chunk.End = &guessed, len(guessed.Tokens)
		w.compute(chunk, guessed.Blocks)
		if plan.States != nil {
			w.recur(chunk, plan.States[i])
		}
	}
	w.land(plan)
	for i, chunk := range plan.Chunks {
		for j, draft := range chunk.Drafts {
			if chunk.Seq.Phase != Running || chunk.Seq.Tokens[chunk.End+j] != draft {
				w.rejected++
				break
			}
			w.accepted++
			w.AcceptDraft(plan, i)
			w.expectSlid(chunk.Seq)
			w.draw(chunk.Seq)
		}
	}
	w.DropDrafts(plan)
	for _, chunk := range plan.Chunks {
		if seq := chunk.Seq; seq.Phase == Running && len(seq.Blocks) != w.cfg.runsFor(seq.Computed)*len(w.cfg.Groups) {
			w.Fatalf("after its drafts, a sequence of %d tokens has the table %v", seq.Computed, seq.Blocks)
		}
	}
}

func (w *world) expectSlid(seq *Sequence) {
	for group, g := range w.cfg.Groups {
		for run := range firstSeen(g, seq.Computed-1) / w.cfg.BlockSize {
			if *w.entry(seq, run, group) != device.NoBlock {
				w.Fatalf("run %d of group %d has left its window, and still has a block", run, group)
			}
		}
	}
}

// nudge does what a sequence's peer would do next.
func (w *world) nudge(seq *Sequence, fail bool) {
	switch {
	case seq.awaitsToken && w.random.IntN(2) == 0:
		w.Supply(seq, 1)
	case seq.Segment != nil && w.random.IntN(4) > 0:
		w.Loaded(seq, request.PromptSources{Peer: w.fill(seq.Segment) * w.cfg.BlockSize})
		w.admitted[seq] = slices.Clone(seq.Blocks)
	case !seq.pinned:
	case fail:
		if seq.Source != Compute && seq.Blocks != nil { // a failed transfer leaves rubbish, even after a cancel
			w.transferred(seq, seq.Computed, seq.initial, func(slot *uint64, _ uint64) { *slot = 0 })
		}
		w.Unpin(seq)
	case seq.Destination == Export && seq.Phase == AwaitingUnpin && seq.Segment == nil:
		w.transferred(seq, 0, seq.Computed, w.expect("an export holds another's KV"))
		w.Unpin(seq)
	case seq.Source != Compute && seq.Blocks != nil:
		w.transferred(seq, seq.Computed, seq.initial, func(slot *uint64, right uint64) { *slot = right })
		w.Imported(seq, w.random.IntN(4) > 0)
	case seq.Source != Compute && seq.Phase == AwaitingUnpin:
		w.Unpin(seq)
	case seq.Source != Compute:
		w.Reserve(seq)
	}
}

// planLoad now and then has a sequence load some of its prefix, from a source that knows every prefix.
func (w *world) planLoad(seq *Sequence, names []blockname.Name, first int) int {
	if w.random.IntN(3) > 0 {
		return first
	}
	for run, name := range names {
		w.prefixes[name] = seq.Tokens[:(run+1)*w.cfg.BlockSize]
	}
	w.names = names
	return first + 1 + w.random.IntN(len(names)-first)
}

// eachSlot visits the slots of parts, each with its right value.
func (w *world) eachSlot(parts []Part, visit func(slot *uint64, right uint64)) {
	for _, part := range parts {
		if part.Group == len(w.cfg.Groups) {
			visit(&w.slots[int(part.ID)*w.cfg.BlockSize], digest(part.Group+part.Index, w.prefixes[part.Prefix]))
			continue
		}
		for i := range w.cfg.BlockSize {
			visit(&w.slots[int(part.ID)*w.cfg.BlockSize+i], digest(part.Group, w.prefixes[part.Prefix][:part.Run*w.cfg.BlockSize+i+1]))
		}
	}
}

func put(slot *uint64, right uint64) { *slot = right }

// fill leaves rubbish in a segment, but for some runs at its start, which it counts.
func (w *world) fill(segment *Segment) (runs int) {
	w.eachSlot(segment.Parts(len(segment.Names)), func(slot *uint64, _ uint64) { *slot = 0 })
	end := min(len(segment.Names), segment.First+w.random.IntN(2*(len(segment.Names)-segment.First)))
	w.eachSlot(segment.Parts(end), put)
	return end - segment.First
}

// serveAPeer ends a loan or a preload, or else may begin one for the prefix that was last loaded.
func (w *world) serveAPeer(begin bool) {
	begin = begin && len(w.names) > 0
	switch {
	case len(w.lent) > 0:
		w.eachSlot(w.lent[0].Parts(len(w.lent[0].Names)), w.expect("a loan holds another's KV"))
		w.Return(w.lent[0], 0)
		w.lent = nil
	case len(w.preloading) > 0:
		w.Return(w.preloading[0], w.fill(w.preloading[0]))
		w.preloading = nil
	case begin && w.random.IntN(2) == 0:
		if segment, missing := w.Lend(w.names, w.random.IntN(len(w.names)), func(name blockname.Name) bool { return name[8]%2 == 0 }); segment != nil {
			w.eachSlot(missing, put)
			w.lent = append(w.lent, segment)
		}
	case begin:
		cached := w.Load().Blocks.Cached
		if segment := w.Preload(w.names); segment != nil {
			w.preloading = append(w.preloading, segment)
		}
		if w.Load().Blocks.Cached != cached {
			w.Fatal("a preload evicted a block")
		}
	}
}

func TestRandomTrafficKeepsAccountsAndContentsAndEnds(t *testing.T) {
	resumed, accepted, rejected := 0, 0, 0
	for seed := range uint64(900) {
		random := rand.New(rand.NewPCG(seed, 1))
		cfg := Config{
			Blocks: 3 + random.IntN(10), BlockSize: 1 << random.IntN(3), MaxSequences: 1 + random.IntN(5),
			MaxBatchTokens: 1 + random.IntN(12), PrefixCaching: seed%4 > 0,
		}
		if seed%3 > 0 {
			for range 1 + random.IntN(3) {
				cfg.Groups = append(cfg.Groups, Group{Window: max(0, random.IntN(12)-3)})
			}
			cfg.Blocks = len(cfg.Groups) * (3 + random.IntN(24))
		}
		if seed%5 < 2 {
			cfg.StateBlocks = 1 + random.IntN(4)
			cfg.Blocks += cfg.StateBlocks * (1 + random.IntN(6))
		}
		w := &world{
			T: t, prefixes: map[blockname.Name][]int32{}, random: random, slots: make([]uint64, cfg.Blocks*cfg.BlockSize),
			limits: map[*Sequence]int{}, admitted: map[*Sequence][]device.BlockID{}, named: map[int32]uint64{},
		}
		cfg.PlanLoad, cfg.Observer = w.planLoad, w.observe
		w.Scheduler = New(cfg)
		w.arrive()
		for turn := 0; len(w.all)+len(w.lent)+len(w.preloading) > 0 || turn < 300; turn++ {
			if turn > 50_000 {
				t.Fatalf("seed %d: stuck with %+v", seed, w.Load())
			}
			w.turn(turn < 300)
			if err := w.Audit(w.all, slices.Concat(w.lent, w.preloading)...); err != nil {
				t.Fatalf("seed %d, turn %d: %v", seed, turn, err)
			}
			if held := w.Load().Snapshots.Held; held > cfg.MaxSnapshots() && w.pool.EvictSnapshot() {
				t.Fatalf("seed %d, turn %d: %d snapshots are beyond their share", seed, turn, held)
			}
			w.all = slices.DeleteFunc(w.all, func(seq *Sequence) bool { return seq.Phase == Finished })
		}
		if load := w.Load(); load.Blocks.Held+load.Running+load.Queued+load.Deferred != 0 {
			t.Fatalf("seed %d: left with %+v", seed, load)
		}
		resumed, accepted, rejected = resumed+w.resumed, accepted+w.accepted, rejected+w.rejected
	}
	if min(resumed, accepted, rejected) < 100 {
		t.Errorf("only %d steps went on from a snapshot, %d drafts were accepted and %d rejected", resumed, accepted, rejected)
	}
}

// turn does one thing. Without trouble nothing arrives, fails or is cancelled,
// so every sequence must end by itself.
func (w *world) turn(trouble bool) {
	roll := w.random.IntN(40)
	switch {
	case trouble && (roll < 3 || len(w.all) == 0):
		w.arrive()
	case roll > 37 || len(w.all) == 0:
		w.serveAPeer(trouble)
	case roll > 20:
		w.step()
	case trouble && roll == 3:
		w.Finish(w.all[w.random.IntN(len(w.all))])
	default:
		w.nudge(w.all[w.random.IntN(len(w.all))], trouble && roll == 4)
	}
}

func TestAuditFindsALeak(t *testing.T) {
	s := small(4)
	s.Add(counting(1, 3, Compute, Local))
	step(s)
	if s.Audit(nil) == nil {
		t.Fatal("a block with no owner passed the audit")
	}
}
