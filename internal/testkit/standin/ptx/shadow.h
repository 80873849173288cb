// Shadow memory: who last wrote and read each byte.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <memory>
#include <unordered_map>
#include <vector>

namespace ptx {

// A moment in one warp: 32 times a count that rises through the launch, plus the warp's index. 0 is never.
using Stamp = uint32_t;

struct Mark {
  Stamp stamp;
  uint32_t line : 23, lane : 5, strong : 1;
  // If it is for consecutive lanes from `lane` on, each has 2^lane_shift of the 16 bytes. Otherwise 4.
  uint32_t lane_shift : 3;
};

// The record of 16 bytes, which is what most accesses move. A narrower access
// splits it into four cells, and those into halves, down to single bytes.
struct Cell {
  static constexpr unsigned bytes = 16;
  Mark write, read;
  Mark other_read;  // by another warp than `read`, and of another block if there was one
  Cell* parts;
};

// Hands out blank cells, and keeps its memory from one use to the next.
class CellPool {
 public:
  Cell* take(size_t count) {
    if (used_ % chunk_cells + count > chunk_cells) used_ += chunk_cells - used_ % chunk_cells;
    if (used_ / chunk_cells == chunks_.size()) chunks_.emplace_back(new Cell[chunk_cells]);
    Cell* cells = &chunks_[used_ / chunk_cells][used_ % chunk_cells];
    used_ += count;
    std::fill_n(cells, count, Cell{});
    return cells;
  }

  void reset() { used_ = 0; }

 private:
  static constexpr size_t chunk_cells = 1 << 15;  // more than shared memory needs
  std::vector<std::unique_ptr<Cell[]>> chunks_;
  size_t used_ = 0;
};

// Cells for the pages of global memory that a launch touches.
class GlobalShadow {
 public:
  explicit GlobalShadow(CellPool& pool) : pool_(pool) { pool.reset(); }

  Cell& at(uint64_t address) {
    const uint64_t number = address / page_bytes;
    Recent& recent = recent_[number % recent_.size()];
    if (recent.number != number) [[unlikely]] recent = {number, page(number)};
    return recent.cells[address % page_bytes / Cell::bytes];
  }

 private:
  static constexpr uint64_t page_bytes = 2048;
  struct Recent {
    uint64_t number;
    Cell* cells;
  };

  [[gnu::noinline]] Cell* page(uint64_t number) {
    Cell*& cells = pages_[number];
    if (!cells) cells = pool_.take(page_bytes / Cell::bytes);
    return cells;
  }

  CellPool& pool_;
  std::unordered_map<uint64_t, Cell*> pages_;
  std::array<Recent, 512> recent_ = {};
};

}  // namespace ptx
