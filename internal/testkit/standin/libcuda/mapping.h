// The pages behind an allocation.
#pragma once

#include <cstddef>
#include <memory>

namespace standin {

// A range between guard pages, whose end lies within 256 bytes of the upper one.
// Its addresses are never reused, so a use after free faults too.
//
// Device pages are open only within with_device_memory, if the CPU has
// protection keys. The constructors return null when the system refuses.
class Mapping {
 public:
  // Every byte reads 0xff, a NaN in all float formats. Pages take memory only once written.
  static std::unique_ptr<Mapping> poisoned(size_t bytes, bool on_device);
  // Maps a file that share returned, in any process.
  static std::unique_ptr<Mapping> of_shared_file(size_t bytes, int file);
  // Poisons shared pages, for an importer that still reads them.
  ~Mapping();

  char* start() const { return start_; }
  // Moves the contents to a file, which it owns and returns; or returns -1.
  int share();

 private:
  Mapping(size_t bytes, bool on_device);
  bool map(size_t offset, size_t bytes, int flags, int file);

  bool on_device_;
  size_t page_bytes_;
  char *pages_ = nullptr, *start_ = nullptr;
  int shared_file_ = -1;
};

}  // namespace standin
