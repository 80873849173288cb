#include "mapping.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <mutex>
#include <vector>

#include "../extension.h"

using namespace standin;

namespace {

constexpr size_t page_size = 4096, alignment = 256;
constexpr size_t guard_bytes = 1 << 20, poison_bytes = 4 << 20;

size_t round_up(size_t value, size_t unit) { return (value + unit - 1) / unit * unit; }

// Threads start with every new key closed. It is -1 where there are no keys.
int device_key() {
  static const int key = pkey_alloc(0, PKEY_DISABLE_ACCESS);
  return key;
}

bool write_all(int file, const char* data, size_t bytes) {
  for (ssize_t written; bytes > 0; data += written, bytes -= written) {
    written = write(file, data, bytes);
    if (written <= 0) return false;
  }
  return true;
}

// Private mappings of this one file give poisoned pages that are copied on first write.
int poison_file() {
  static const int file = [] {
    int file = memfd_create("stand-in poison", MFD_CLOEXEC);
    return write_all(file, std::vector<char>(poison_bytes, '\xff').data(), poison_bytes) ? file : -1;
  }();
  return file;
}

}  // namespace

void standin::with_device_memory(const std::function<void()>& work) {
  static std::mutex device_mutex;
  std::lock_guard lock(device_mutex);
  if (device_key() >= 0) pkey_set(device_key(), 0);
  work();
  if (device_key() >= 0) pkey_set(device_key(), PKEY_DISABLE_ACCESS);
}

Mapping::Mapping(size_t bytes, bool on_device) : on_device_(on_device), page_bytes_(round_up(bytes, page_size)) {
  void* reserved =
      mmap(nullptr, page_bytes_ + 2 * guard_bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (reserved == MAP_FAILED) return;
  pages_ = static_cast<char*>(reserved) + guard_bytes;
  start_ = pages_ + page_bytes_ - round_up(bytes, alignment);
}

Mapping::~Mapping() {
  if (shared_file_ >= 0) {
    with_device_memory([&] { std::memset(pages_, 0xff, page_bytes_); });
    close(shared_file_);
  }
  if (pages_) mmap(pages_, page_bytes_, PROT_NONE, MAP_FIXED | MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
}

bool Mapping::map(size_t offset, size_t bytes, int flags, int file) {
  constexpr int access = PROT_READ | PROT_WRITE;
  if (!pages_ || mmap(pages_ + offset, bytes, access, flags | MAP_FIXED, file, 0) == MAP_FAILED) return false;
  return !on_device_ || device_key() < 0 || pkey_mprotect(pages_ + offset, bytes, access, device_key()) == 0;
}

std::unique_ptr<Mapping> Mapping::poisoned(size_t bytes, bool on_device) {
  std::unique_ptr<Mapping> mapping(new Mapping(bytes, on_device));
  for (size_t offset = 0; offset < mapping->page_bytes_; offset += poison_bytes) {
    size_t piece = std::min(poison_bytes, mapping->page_bytes_ - offset);
    if (!mapping->map(offset, piece, MAP_PRIVATE | MAP_NORESERVE, poison_file())) return nullptr;
  }
  return mapping;
}

std::unique_ptr<Mapping> Mapping::of_shared_file(size_t bytes, int file) {
  std::unique_ptr<Mapping> mapping(new Mapping(bytes, true));
  return mapping->map(0, mapping->page_bytes_, MAP_SHARED, file) ? std::move(mapping) : nullptr;
}

int Mapping::share() {
  if (shared_file_ >= 0) return shared_file_;
  int file = memfd_create("stand-in device memory", MFD_CLOEXEC);
  with_device_memory([&] {
    if (write_all(file, pages_, page_bytes_) && map(0, page_bytes_, MAP_SHARED, file)) shared_file_ = file;
  });
  if (shared_file_ < 0) close(file);
  return shared_file_;
}
