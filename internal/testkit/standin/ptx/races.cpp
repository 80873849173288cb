#include "races.h"

#include "../settings.h"
#include "machine.h"

namespace ptx {
namespace {

auto &shared_pool = *new CellPool, &global_pool = *new CellPool;

// The time of a copy that is under way, which is later than anything that a warp knows.
constexpr Stamp in_flight = ~Stamp(warp_size - 1);

int warp_of(Stamp stamp) { return stamp % warp_size; }

void join(Clock& clock, const Clock& other) {
  for (int i = 0; i < warp_size; i++) clock[i] = std::max(clock[i], other[i]);
}

void join(std::vector<Acquired>& list, Acquired other) {
  const auto known = std::ranges::find(list, other.releases, &Acquired::releases);
  if (known == list.end()) return list.push_back(other);
  known->count = std::max(known->count, other.count);
}

void join(std::vector<Acquired>& list, const std::vector<Acquired>& others) {
  for (const Acquired& other : others) join(list, other);
}

// Calls visit on the cells that make up part of a cell of `size` bytes, splitting it as needed.
template <unsigned size>
void for_each_cell(Cell& cell, unsigned offset, unsigned bytes, CellPool& pool, auto&& visit) {
  if (size == 1 || (!cell.parts && bytes == size)) return visit(cell);
  if constexpr (size > 1) {
    constexpr unsigned count = size == Cell::bytes ? 4 : 2, part = size / count;
    if (!cell.parts) {
      Cell* parts = pool.take(count);
      std::fill_n(parts, count, cell);
      cell.parts = parts;
    }
    for (unsigned at = offset; at < offset + bytes; at += part) {
      for_each_cell<part>(cell.parts[at / part], at % part, std::min(bytes, part), pool, visit);
    }
  }
}

}  // namespace

void Knowledge::learn(const Knowledge& other) {
  join(seen, other.seen);
  join(fenced, other.fenced);
  join(acquired, other.acquired);
  awaited_earlier_grids |= other.awaited_earlier_grids;
}

// Compares one instruction's accesses with the cells, and records them there.
template <bool writes>
class RaceDetector::Checker {
 public:
  Checker(RaceDetector& detector, const Warp& warp, const Instruction& instruction, const Accesses& accesses)
      : detector_(detector), warp_(warp), instruction_(instruction), accesses_(accesses) {}

  [[gnu::always_inline]] void run() const {
    const Knowledge& knowledge = warp_.knowledge;
    Mark mark = {knowledge.seen[warp_.index], uint32_t(instruction_.line), 0, instruction_.ordering.strong, 4};
    if (accesses_.kind == Accesses::async_write) mark.stamp = in_flight | warp_.index;
    Cell* const shared = detector_.shared_;
    visit_lanes(accesses_.shared, mark, shared_pool,
                [&](uint64_t address) -> Cell& { return shared[(address - shared_start) / Cell::bytes]; });

    // An atomic counts as part of what it publishes, so that the last block may reset the counter.
    if (mark.strong && !instruction_.ordering.releases && knowledge.fenced[warp_.index]) {
      mark.stamp = knowledge.fenced[warp_.index];
    }
    visit_lanes(accesses_.global, mark, global_pool, [&](uint64_t address) -> Cell& { return detector_.global_.at(address); });
  }

 private:
  static Lanes lanes_of(Mark mark) { return ((Lanes(1) << (Cell::bytes >> mark.lane_shift)) - 1) << mark.lane; }

  // Those whose address is `step` above that of the lane before.
  Lanes followers(Lanes lanes, uint64_t step) const {
    uint64_t set = 0;
    for (uint64_t lane = 1; lane < warp_size; lane++) {
      set |= uint64_t(accesses_.addresses[lane] - accesses_.addresses[lane - 1] == step) << lane;
    }
    return set & lanes & lanes << 1;
  }

  // The most common case in a loop of its own. Returns the lanes whose cells are split.
  [[gnu::always_inline]] Lanes visit_whole_cells(Lanes lanes, Mark mark, auto cell_at) const {
    const uint64_t* const addresses = accesses_.addresses;
    Lanes split = 0;
    for (; lanes; lanes &= lanes - 1) {
      const int lane = mark.lane = std::countr_zero(lanes);
      Cell& cell = cell_at(addresses[lane]);
      if (cell.parts) [[unlikely]] {
        split |= Lanes(1) << lane;
      } else {
        visit(cell, mark);
      }
    }
    return split;
  }

  [[gnu::always_inline]] void visit_lanes(Lanes lanes, Mark mark, CellPool& pool, auto cell_at) const {
    if (!lanes) return;
    const unsigned bytes = accesses_.bytes;
    // Narrow accesses are mostly to one address or to consecutive ones. Then one visit serves many lanes, and splits no cell.
    if (!writes && bytes < Cell::bytes) lanes &= ~followers(lanes, 0);
    const Lanes consecutive = bytes < Cell::bytes ? followers(lanes, bytes) : 0;
    if (bytes == Cell::bytes) lanes = visit_whole_cells(lanes, mark, cell_at);
    Mark together = mark;
    together.lane_shift = std::countr_zero(bytes);
    while (lanes) {
      const int lane = mark.lane = together.lane = std::countr_zero(lanes);
      const uint64_t address = accesses_.addresses[lane];
      const unsigned count = Cell::bytes >> together.lane_shift;
      Cell& cell = cell_at(address);
      if (!cell.parts && address % Cell::bytes == 0 && unsigned(std::countr_one(consecutive >> lane | 1)) >= count) {
        visit(cell, together);
        lanes &= ~lanes_of(together);
      } else {
        for_each_cell<Cell::bytes>(cell, address % Cell::bytes, bytes, pool, [&](Cell& part) { visit(part, mark); });
        lanes &= lanes - 1;
      }
    }
  }

  [[gnu::always_inline]] void visit(Cell& cell, Mark mark) const {
    if (conflicts(cell.write, mark)) [[unlikely]] {
      if (!writes || cell.write.stamp >= in_flight) report(mark, cell.write, true);
      if (const Lanes changed = lanes_of(mark) & ~accesses_.unchanged) {
        mark.lane = std::countr_zero(changed);
        report(mark, cell.write, true);
      }
      cell.write = mark;
      return;
    }
    if constexpr (writes) {
      if (conflicts(cell.read, mark)) report(mark, cell.read, false);
      if (conflicts(cell.other_read, mark)) report(mark, cell.other_read, false);
      cell = {mark, {}, {}, nullptr};
    } else {
      if (ordering_.non_coherent && cell.write.stamp) report(mark, cell.write, true);
      if (ordering_.strong && cell.read.stamp == mark.stamp) return;  // keeps a weak read on record
      const bool by_other_warp = warp_of(cell.read.stamp) != warp_of(mark.stamp);
      if (in_other_block(cell.read) || (by_other_warp && !in_other_block(cell.other_read))) cell.other_read = cell.read;
      cell.read = mark;
    }
  }

  bool in_other_block(Mark earlier) const { return earlier.stamp - 1 < block_start_ - 1; }

  [[gnu::always_inline]] bool conflicts(Mark earlier, Mark mark) const {
    if (!in_other_block(earlier)) [[likely]] {
      return earlier.stamp > warp_.knowledge.seen[warp_of(earlier.stamp)] && !(earlier.strong && mark.strong);
    }
    const bool both_strong = earlier.strong && mark.strong && !ordering_.block_scope;
    return !both_strong && !detector_.is_acquired(warp_.knowledge, earlier.stamp);
  }

  [[noreturn, gnu::cold]] void report(Mark mark, Mark earlier, bool earlier_writes) const {
    const int earlier_lane = earlier.lane + (accesses_.addresses[mark.lane] % Cell::bytes >> earlier.lane_shift);
    const std::string other = warp_.block->describe(earlier.line, detector_.block_of(earlier.stamp).index,
                                                    warp_of(earlier.stamp) * warp_size + earlier_lane);
    const char* action = writes ? "write" : instruction_.ordering.non_coherent ? "non-coherent read" : "read";
    const char* earlier_action = earlier.stamp >= in_flight ? "unfinished cp.async" : earlier_writes ? "write" : "read";
    fail(warp_, instruction_.line, mark.lane, "race: this %s of %s memory at %#lx is not ordered with the %s at %s", action,
         accesses_.shared >> mark.lane & 1 ? "shared" : "global", accesses_.addresses[mark.lane], earlier_action, other.c_str());
  }

  RaceDetector& detector_;
  const Warp& warp_;
  const Instruction& instruction_;
  const Accesses& accesses_;
  // Copies, since the compiler must assume that writing a cell changes the originals.
  const Stamp block_start_ = detector_.blocks_.back().start;
  const Ordering ordering_ = instruction_.ordering;
};

RaceDetector::RaceDetector(bool starts_early, WrittenBytes& written)
    : enabled_(standin::setting("STANDIN_CHECK_RACES", 1)),
      starts_early_(starts_early),
      written_(written),
      global_(global_pool) {}

void RaceDetector::start_block(Block& block) {
  blocks_.push_back({now_ + warp_size, block.index});
  shared_pool.reset();
  shared_ = shared_pool.take(block.shared.size() / Cell::bytes + 1);
  for (Warp& warp : block.warps) {
    warp.knowledge = {};
    warp.knowledge.awaited_earlier_grids = !starts_early_;
    advance(warp);
  }
}

// Were it to end without waiting, the grid after it could overtake the one before it.
void RaceDetector::end_block(const Block& block, int line) const {
  if (enabled_ && std::ranges::none_of(block.warps, [](const Warp& warp) { return warp.knowledge.awaited_earlier_grids; })) {
    fail(block.warps[0], line, 0, "race: the block was launched early and exits without griddepcontrol.wait");
  }
}

void RaceDetector::advance(Warp& warp) {
  now_ += warp_size;
  if (now_ == in_flight) fail(warp, 0, 0, "the launch has too many warps and barriers to be checked");
  warp.knowledge.seen[warp.index] = now_ | warp.index;
}

void RaceDetector::arrive(Warp& warp, Knowledge& barrier) {
  barrier.learn(warp.knowledge);
  advance(warp);
}

void RaceDetector::fence(Warp& warp) {
  warp.knowledge.fenced = warp.knowledge.seen;
  advance(warp);
}

void RaceDetector::check(Warp& warp, const Instruction& instruction, const Accesses& accesses) {
  if (!enabled_) return;
  if (!warp.knowledge.awaited_earlier_grids) check_overlap_with_earlier_grids(warp, instruction, accesses);
  if (accesses.kind == Accesses::read) {
    Checker<false>(*this, warp, instruction, accesses).run();
  } else {
    Checker<true>(*this, warp, instruction, accesses).run();
    for_each_lane(accesses.global, [&](int lane) { written_.add(accesses.addresses[lane], accesses.bytes); });
  }
  if (instruction.ordering.strong && !instruction.ordering.block_scope) synchronize(warp, instruction, accesses);
}

void RaceDetector::check_overlap_with_earlier_grids(const Warp& warp, const Instruction& instruction, const Accesses& accesses) {
  for_each_lane(accesses.global, [&](int lane) {
    const uint64_t address = accesses.addresses[lane];
    if (accesses.kind != Accesses::read) {
      fail(warp, instruction.line, lane, "race: this write of global memory at %#lx comes before griddepcontrol.wait", address);
    }
    if (written_.overlaps(address, accesses.bytes)) {
      fail(warp, instruction.line, lane,
           "race: this read of global memory at %#lx comes before griddepcontrol.wait, and an earlier kernel writes there",
           address);
    }
  });
}

void RaceDetector::synchronize(Warp& warp, const Instruction& instruction, const Accesses& accesses) {
  Knowledge& knowledge = warp.knowledge;
  const Stamp block_start = blocks_.back().start;
  const Clock published = instruction.ordering.releases ? knowledge.seen : knowledge.fenced;
  const bool publishes = accesses.kind != Accesses::read && published != Clock{};
  const bool acquires = instruction.destinations > 0;  // so `red` does not
  for_each_lane(accesses.global, [&](int lane) {
    if (!publishes && !releases_.contains(accesses.addresses[lane])) return;
    std::vector<Release>& releases = releases_[accesses.addresses[lane]];
    if (acquires && !releases.empty()) {
      join(knowledge.acquired, releases.back().inherited);
      join(knowledge.acquired, {&releases, releases.size()});
      if (releases.back().block_start == block_start) join(knowledge.seen, releases.back().clock);
    }
    if (!publishes) return;
    Release release = releases.empty() ? Release{} : releases.back();
    if (release.block_start != block_start) release.clock = {};
    release.block_start = block_start;
    join(release.clock, published);
    join(release.inherited, knowledge.acquired);
    releases.push_back(std::move(release));
  });
  if (instruction.ordering.releases) advance(warp);
}

bool RaceDetector::is_acquired(const Knowledge& knowledge, Stamp stamp) const {
  return std::ranges::any_of(knowledge.acquired, [&](const Acquired& acquired) {
    // The last release of the stamp's block includes its earlier ones. That of an earlier block has only lower stamps.
    const auto first = acquired.releases->begin();
    const auto after = std::ranges::upper_bound(first, first + acquired.count, stamp, {}, &Release::block_start);
    return after != first && stamp <= after[-1].clock[warp_of(stamp)];
  });
}

const RaceDetector::BlockRecord& RaceDetector::block_of(Stamp stamp) const {
  return std::ranges::upper_bound(blocks_, stamp, {}, &BlockRecord::start)[-1];
}

void RaceDetector::complete_copy(const Warp& warp, uint32_t address, unsigned bytes) {
  const Stamp stamp = warp.knowledge.seen[warp.index];
  Cell& cell = shared_[(address - shared_start) / Cell::bytes];
  for_each_cell<Cell::bytes>(cell, address % Cell::bytes, bytes, shared_pool, [&](Cell& part) { part.write.stamp = stamp; });
}

}  // namespace ptx
