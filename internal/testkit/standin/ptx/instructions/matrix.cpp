// Tensor-core products, and the moves of 8x8 matrices that feed them.
//
// A lane is 4 * group + member. A register that holds an 8x8 matrix has, in each
// lane, row `group`, columns 2 * member and the next.
#include <cstring>

#include "../addressing.h"
#include "../formats.h"
#include "lanewise.h"

namespace ptx {
namespace {

void require_whole_warp(const Warp& warp, const Instruction& instruction) {
  if (warp.active != all_lanes) {
    fail(warp, instruction.line, std::countr_zero(warp.active),
         "divergent warp: only lanes %#x run an instruction that needs all 32", warp.active);
  }
}

// In lane order, such a register is the matrix row by row.
Slot transpose(const Slot& matrix) {
  const auto elements = std::bit_cast<std::array<u16, 64>>(matrix);
  std::array<u16, 64> transposed;
#pragma GCC unroll 64
  for (int i = 0; i < 64; i++) transposed[i] = elements[i % 8 * 8 + i / 8];
  return std::bit_cast<Slot>(transposed);
}

constexpr int row_bytes = 16;

// Lane 8 * i + r gives the address of row r of matrix i.
template <int count>
Accesses locate_rows(Warp& warp, const Instruction& instruction, Accesses::Kind kind) {
  constexpr Lanes lanes = all_lanes >> (warp_size - 8 * count);
  require_whole_warp(warp, instruction);
  Accesses rows(kind, row_bytes);
  locate(warp, instruction, lanes, rows);
  if (rows.shared != lanes) {
    fail(warp, instruction.line, std::countr_zero(lanes & ~rows.shared), "a matrix row is not in shared memory");
  }
  return rows;
}

template <int count, bool transposed>
void load_matrices(Warp& warp, const Instruction& instruction) {
  const Accesses rows = locate_rows<count>(warp, instruction, Accesses::read);
  for (int i = 0; i < count; i++) {
    Slot& matrix = *warp.lanes<Slot>(instruction.operands[i]);
    for (int row = 0; row < 8; row++) std::memcpy(&matrix.lanes[4 * row], rows.pointers[8 * i + row], row_bytes);
    if (transposed) matrix = transpose(matrix);
  }
  warp.block->races.check(warp, instruction, rows);
}

template <int count, bool transposed>
void store_matrices(Warp& warp, const Instruction& instruction) {
  const Accesses rows = locate_rows<count>(warp, instruction, Accesses::write);
  for (int i = 0; i < count; i++) {
    const Slot& held = *warp.lanes<Slot>(instruction.operands[1 + i]);
    const Slot matrix = transposed ? transpose(held) : held;
    for (int row = 0; row < 8; row++) std::memcpy(rows.pointers[8 * i + row], &matrix.lanes[4 * row], row_bytes);
  }
  warp.block->races.check(warp, instruction, rows);
}

void move_matrix(Warp& warp, const Instruction& instruction) {
  require_whole_warp(warp, instruction);
  *warp.lanes<Slot>(instruction.operands[0]) = transpose(*warp.lanes<Slot>(instruction.operands[1]));
}

template <int count>
void define_matrix_moves(Forms& forms) {
  // Compilers put the modifiers in either order.
  const std::string x = ".x" + std::to_string(count), plain = ".sync.aligned{.m8n8" + x + "," + x + ".m8n8}.b16";
  const std::string transposed = ".sync.aligned{.m8n8" + x + ".trans," + x + ".trans.m8n8," + x + ".m8n8.trans}.b16";
  const std::string loaded = std::string(count, 'W') + "a", stored = "a" + std::string(count, 'w');
  forms.define("ldmatrix" + plain, {load_matrices<count, false>, loaded, Flow::whole_warp});
  forms.define("ldmatrix" + transposed, {load_matrices<count, true>, loaded, Flow::whole_warp});
  forms.define("stmatrix" + plain, {store_matrices<count, false>, stored, Flow::whole_warp, 90});
  forms.define("stmatrix" + transposed, {store_matrices<count, true>, stored, Flow::whole_warp, 90});
}

// D[16][8] = A[16][depth] * B[depth][8] + C, with the sums of Hopper's tensor cores:
//
//  1. Products are exact. A product's exponent is the sum of its factors', even if its significand reaches 2.
//  2. They and C are aligned to the largest exponent among those that are not zero, or to 2^-133 if that is larger.
//  3. Each is truncated toward zero to 25 fraction bits, and they are added exactly.
//  4. The sum is truncated toward zero to float32.
//
// Arrays have the row last, so that a loop over rows is one vector.
template <class Format, int depth>
class Product {
 public:
  // A is in 8x8 matrices: upper rows, lower rows, and then the same for the next 8 columns. B is transposed.
  // C's registers are the upper rows' even and odd columns, and then the lower rows'.
  [[gnu::flatten]] static void run(Warp& warp, const Instruction& instruction) {
    require_whole_warp(warp, instruction);
    const Operand *d = instruction.operands, *a = d + 4, *b = a + depth / 4, *c = b + depth / 8;
    Product product;
    for (int i = 0; i < depth / 8; i++) {
      product.set_a(8 * i, warp.lanes(a[2 * i]), warp.lanes(a[2 * i + 1]));
      product.set_b(i, warp.lanes(b[i]));
    }
    for (int odd = 0; odd < 2; odd++) by_member(product.sums_[odd], warp.lanes<float>(c[odd]), warp.lanes<float>(c[2 + odd]));

    product.find_exponents() ? product.template add<float>() : product.template add<double>();

    for (int odd = 0; odd < 2; odd++) {
      float both[2 * warp_size];
      const auto& sums = product.sums_[odd];
      for (int row = 0; row < rows; row++) {
        both[4 * row] = sums[0][row];
        both[4 * row + 1] = sums[1][row];
        both[4 * row + 2] = sums[2][row];
        both[4 * row + 3] = sums[3][row];
      }
      std::memcpy(warp.lanes(d[odd]), both, sizeof(Slot));
      std::memcpy(warp.lanes(d[2 + odd]), both + warp_size, sizeof(Slot));
    }
  }

 private:
  static constexpr int rows = 16, fraction_bits = 25, lowest_alignment = -133;
  // Exponents far outside any real one, so that they show in a sum of two.
  static constexpr int of_zero = -1000, of_non_finite = 3000;

  static int exponent_of(float x, int lowest) {
    const u32 size = std::bit_cast<u32>(x) & 0x7fffffff;
    const int exponent = int(size >> 23) - 127;
    return size == 0 ? of_zero : exponent == 128 ? of_non_finite : exponent > lowest ? exponent : lowest;
  }

  // Regroups the registers of the upper and the lower rows as out[member][row].
  template <class T>
  static void by_member(T (&out)[4][rows], const T* upper, const T* lower) {
    T both[2 * warp_size];
    std::memcpy(both, upper, sizeof(Slot));
    std::memcpy(both + warp_size, lower, sizeof(Slot));
    for (int row = 0; row < rows; row++) {
      out[0][row] = both[4 * row];
      out[1][row] = both[4 * row + 1];
      out[2][row] = both[4 * row + 2];
      out[3][row] = both[4 * row + 3];
    }
  }

  void set_a(int first, const u32* upper, const u32* lower) {
    u32 pairs[4][rows];
    by_member(pairs, upper, lower);
    for (int k = 0; k < 8; k++) {
      for (int row = 0; row < rows; row++) {
        const float value = a_[first + k][row] = Format::widen(pairs[k / 2][row] >> k % 2 * 16);
        a_exponents_[first + k][row] = exponent_of(value, Format::min_exponent);
      }
    }
  }

  void set_b(int half, const u32* pairs) {
    for (int odd = 0; odd < 2; odd++) {
      for (int lane = 0; lane < warp_size; lane++) {
        const float value = b_[half][odd][lane] = Format::widen(pairs[lane] >> odd * 16);
        b_exponents_[half][odd][lane] = exponent_of(value, Format::min_exponent);
      }
    }
  }

  template <class T>
  static T element_of_b(const T (&b)[depth / 8][2][warp_size], int k, int column) {
    return b[k / 8][k % 2][4 * column + k % 8 / 2];
  }

  // Returns whether float32 can hold every product that matters, and its scale.
  bool find_exponents() {
    int unusual[rows] = {};
    for (int column = 0; column < 8; column++) {
      // In one loop with the next, this would keep the compiler from vectorising either.
      for (int row = 0; row < rows; row++) exponents_[column][row] = exponent_of(sums_[column % 2][column / 2][row], -126);
      for (int row = 0; row < rows; row++) {
        int largest = exponents_[column][row];
#pragma GCC unroll 16
        for (int k = 0; k < depth; k++) largest = std::max(largest, a_exponents_[k][row] + element_of_b(b_exponents_, k, column));
        exponents_[column][row] = largest;
      }
    }
    for (int column = 0; column < 8; column++) {
      for (int row = 0; row < rows; row++) {
        int& largest = exponents_[column][row];
        largest = std::max(largest, lowest_alignment) & -(largest > of_zero / 2);  // 0 will do where all terms are zeros
        unusual[row] |= (largest < -100) | (largest > 100);
      }
    }
    int any = 0;
    for (int row = 0; row < rows; row++) any |= unusual[row];
    return !any;
  }

  template <class Real>
  static Real two_to_the(int exponent) {
    if constexpr (sizeof(Real) == 4) return std::bit_cast<float>(u32(exponent + 127) << 23);
    else return std::bit_cast<double>(u64(exponent + 1023) << 52);
  }

  static float truncate(double x) {
    const float nearest = x;
    return std::bit_cast<float>(std::bit_cast<u32>(nearest) - (std::fabs(double(nearest)) > std::fabs(x)));
  }

  template <class Real>
  void add() {
    for (int column = 0; column < 8; column++) {
      float* sums = sums_[column % 2][column / 2];
      for (int row = 0; row < rows; row++) {
        const int exponent = exponents_[column][row];
        if (sizeof(Real) == 8 && exponent > of_non_finite / 2) {
          sums[row] = non_finite_sum(sums[row], row, column);
          continue;
        }
        const Real scale = two_to_the<Real>(fraction_bits - exponent);
        s32 products = 0;  // each is under 2^27
#pragma GCC unroll 16
        for (int k = 0; k < depth; k++) products += s32(Real(a_[k][row]) * element_of_b(b_, k, column) * scale);
        const double total = (double(products) + s32(sums[row] * scale)) * two_to_the<Real>(exponent - fraction_bits);
        sums[row] = sizeof(Real) == 8 && std::fabs(total) >= 0x1p128 ? float(total) : truncate(total);
      }
    }
  }

  float non_finite_sum(double sum, int row, int column) const {
    for (int k = 0; k < depth; k++) sum += double(a_[k][row]) * element_of_b(b_, k, column);
    return held(float(sum));
  }

  alignas(64) float a_[depth][rows], b_[depth / 8][2][warp_size];
  alignas(64) int a_exponents_[depth][rows], b_exponents_[depth / 8][2][warp_size], exponents_[8][rows];
  alignas(64) float sums_[2][4][rows];  // by column % 2 and column / 2
};

template <class Format>
void define_products(Forms& forms) {
  const std::string types = std::string(".row.col.f32.") + Format::name + "." + Format::name + ".f32";
  forms.define("mma.sync.aligned.m16n8k16" + types, {Product<Format, 16>::run, "FFFFwwwwwwffff", Flow::whole_warp});
  forms.define("mma.sync.aligned.m16n8k8" + types, {Product<Format, 8>::run, "FFFFwwwffff", Flow::whole_warp});
}

}  // namespace

void define_matrix_forms(Forms& forms) {
  define_matrix_moves<1>(forms);
  define_matrix_moves<2>(forms);
  define_matrix_moves<4>(forms);
  forms.define("movmatrix.sync.aligned.m8n8.trans.b16", {move_matrix, "Ww", Flow::whole_warp});
  define_products<BFloat16>(forms);
  define_products<Float16>(forms);
}

}  // namespace ptx
