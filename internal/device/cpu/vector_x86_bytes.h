// The products of bytes in vector_portable.h, for vectors of either x86 header. They are in assembly, since
// GCC would compute all of a tile's products first, and spill its sums. QUAD_PRODUCT names VNNI's instruction, if it may be used.

// As a float, since only that broadcast takes no arithmetic unit.
INLINE int_lanes broadcast_word(const void *word) {
  float bits;
  memcpy(&bits, word, sizeof bits);
  return (int_lanes)vec_set(bits);
}

enum { QUAD_BIAS = INT8_BIAS };

#ifdef QUAD_PRODUCT
INLINE int_lanes add_quad_products(int_lanes sums, unsigned_lanes weights, const int8_t *quad) {
  __asm__(QUAD_PRODUCT " %2, %1, %0" : "+v"(sums) : "v"(weights), "v"(broadcast_word(quad)));
  return sums;
}

// A group's sum fits the low half of its lane.
INLINE int_lanes add_group_products(int_lanes sums, const unsigned_lanes codes[4], int_lanes multiples, const int8_t *inputs, const uint32_t *offset) {
  int_lanes group = broadcast_word(offset);
  UNROLLED for (int i = 0; i < 4; i++) group = add_quad_products(group, codes[i], inputs + i * QUAD);
  __asm__(PAIR_PRODUCT " %2, %1, %0" : "+v"(sums) : "v"(group), "v"(multiples & 0xffff));
  return sums;
}
#else
// vpmaddubsw cannot saturate, because of the limit on each pair of an input block.
INLINE int_lanes add_quad_products(int_lanes sums, unsigned_lanes weights, const int8_t *quad) {
  int_lanes products;
  __asm__("vpmaddubsw %3, %2, %1\n\tvpmaddwd %4, %1, %1\n\tvpaddd %1, %0, %0"
          : "+v"(sums), "=&v"(products)
          : "v"(weights), "v"(broadcast_word(quad)), "vm"((int_lanes){0} + 0x10001));
  return sums;
}

// Each half of a lane sums 8 products, and the low one the offset too, within 16 bits.
INLINE int_lanes add_group_products(int_lanes sums, const unsigned_lanes codes[4], int_lanes multiples, const int8_t *inputs, const uint32_t *offset) {
  int_lanes halves = broadcast_word(offset);
  UNROLLED for (int i = 0; i < 4; i++) {
    int_lanes quad = broadcast_word(inputs + i * QUAD);
    __asm__("vpmaddubsw %1, %2, %1\n\tvpaddw %1, %0, %0" : "+v"(halves), "+v"(quad) : "v"(codes[i]));
  }
  const unsigned_lanes low = (unsigned_lanes)multiples & 0xffff;
  __asm__("vpmaddwd %2, %1, %1\n\tvpaddd %1, %0, %0" : "+v"(sums), "+v"(halves) : "v"(low | low << 16));
  return sums;
}
#endif
