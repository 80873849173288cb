// A set of addresses: what a chain of overlapping launches has written.
#pragma once

#include <array>
#include <cstdint>
#include <unordered_map>

namespace ptx {

// An access is aligned to its size, which is at most 16 bytes.
class WrittenBytes {
 public:
  void add(uint64_t address, unsigned bytes) {
    if (!last_page_ || address / page_bytes != last_number_) {
      last_number_ = address / page_bytes;
      last_page_ = &pages_[last_number_];
    }
    (*last_page_)[address % page_bytes / 64] |= bits(address, bytes);
  }

  bool overlaps(uint64_t address, unsigned bytes) const {
    const auto page = pages_.find(address / page_bytes);
    return page != pages_.end() && (page->second[address % page_bytes / 64] & bits(address, bytes));
  }

  void clear() {
    pages_.clear();
    last_page_ = nullptr;
  }

 private:
  static constexpr uint64_t page_bytes = 4096;
  using Page = std::array<uint64_t, page_bytes / 64>;

  static uint64_t bits(uint64_t address, unsigned bytes) { return ((uint64_t(1) << bytes) - 1) << address % 64; }

  std::unordered_map<uint64_t, Page> pages_;
  uint64_t last_number_ = 0;
  Page* last_page_ = nullptr;
};

}  // namespace ptx
