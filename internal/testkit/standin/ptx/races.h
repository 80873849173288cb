// Finds races between warps and between blocks, whatever order they ran in.
//
// Two accesses to a byte race if one writes, they are not both strong, and
// neither happens before the other. Vector clocks track that order. It comes from:
//
//  - a warp's own program order. The lanes of a warp count as one thread.
//  - a barrier, among the warps that take part.
//  - a strong write that releases or that follows a fence, and a later strong read
//    of the same address. The read acquires even without a fence of its own.
//
// A write of the bytes that a racing write has just put there is allowed.
#pragma once

#include "program.h"
#include "shadow.h"
#include "written_bytes.h"

namespace ptx {

struct Block;
struct Release;

// For each warp of a block, its latest stamp that is known.
using Clock = std::array<Stamp, warp_size>;

// The first `count` releases at one address.
struct Acquired {
  const std::vector<Release>* releases;
  size_t count;
};

// What happens before a warp's next instruction.
struct Knowledge {
  Clock seen = {};
  Clock fenced = {};  // the part of it that a fence has made visible to other blocks
  std::vector<Acquired> acquired;
  bool awaited_earlier_grids = false;

  void learn(const Knowledge& other);
};

struct Release {
  Stamp block_start;
  Clock clock;
  std::vector<Acquired> inherited;  // by this release and those before it
};

// What one instruction touches.
struct Accesses {
  enum Kind { read, write, update, async_write };
  Kind kind;
  unsigned bytes;
  Lanes shared = 0, global = 0;
  Lanes unchanged = 0;  // wrote what was there already
  uint64_t addresses[warp_size];
  char* pointers[warp_size];

  Accesses(Kind kind, unsigned bytes) : kind(kind), bytes(bytes) {}
};

// It serves one launch, and throws a Fault at the first race.
class RaceDetector {
 public:
  RaceDetector(bool starts_early, WrittenBytes& written);

  void start_block(Block& block);
  void end_block(const Block& block, int line) const;

  void check(Warp& warp, const Instruction& instruction, const Accesses& accesses);

  // Until this is called, every access to the target of a cp.async races with it.
  void complete_copy(const Warp& warp, uint32_t address, unsigned bytes);

  // Gives what the warp knows to a barrier.
  void arrive(Warp& warp, Knowledge& barrier);
  void fence(Warp& warp);

 private:
  template <bool writes>
  class Checker;

  void advance(Warp& warp);
  void check_overlap_with_earlier_grids(const Warp& warp, const Instruction& instruction, const Accesses& accesses);
  void synchronize(Warp& warp, const Instruction& instruction, const Accesses& accesses);
  bool is_acquired(const Knowledge& knowledge, Stamp stamp) const;

  struct BlockRecord {
    Stamp start;
    Dimensions index;
  };
  const BlockRecord& block_of(Stamp stamp) const;

  const bool enabled_, starts_early_;
  WrittenBytes& written_;
  Stamp now_ = 0;
  std::vector<BlockRecord> blocks_;  // in the order that they ran
  Cell* shared_ = nullptr;
  GlobalShadow global_;
  std::unordered_map<uint64_t, std::vector<Release>> releases_;  // by global address
};

}  // namespace ptx
