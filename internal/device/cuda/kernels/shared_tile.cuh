// The staging of tensor-core operands in shared memory.
#pragma once

#include "common.cuh"

// Rows of COLUMNS halves, in chunks of 16 bytes. The chunks of a row are
// permuted so that the same chunk of eight consecutive rows covers all banks.
template <int COLUMNS>
struct SharedTile {
  static constexpr int CHUNKS = COLUMNS / 8, ROW_BYTES = 2 * COLUMNS;
  char* base;

  // The tile that starts at a row, which must be a multiple of 8.
  DEVICE SharedTile from(int row) const { return {base + row * ROW_BYTES}; }

  DEVICE char* chunk(int row, int index) const {
    const int twist = CHUNKS >= 8 ? row & 7 : CHUNKS == 4 ? row >> 1 & 3 : row >> 2 & 1;
    return base + row * ROW_BYTES + 16 * (index ^ twist);
  }

  // The first 16 rows, columns 16 * step on, as mma's A.
  DEVICE Bytes16 as_a(int step) const { return load_matrices(chunk(lane_index() % 16, 2 * step + lane_index() / 16)); }

  // The same as two of mma's B: rows 0-7, then rows 8-15.
  DEVICE Bytes16 as_b(int step) const {
    const int lane = lane_index();
    return load_matrices(chunk(lane % 8 + lane / 16 * 8, 2 * step + lane / 8 % 2));
  }

  // Its transpose as two of mma's B: the first 8 columns, then the others.
  DEVICE Bytes16 transposed_as_b(int step) const {
    return load_matrices_transposed(chunk(lane_index() % 16, 2 * step + lane_index() / 16));
  }
};
