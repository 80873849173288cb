#include "coverage.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cinttypes>
#include <cstdio>
#include <cstdlib>

namespace ptx {
namespace {

std::string hash_of(std::string_view text) {
  uint64_t hash = 0xcbf29ce484222325;
  for (const unsigned char c : text) hash = (hash ^ c) * 0x100000001b3;
  char digits[17];
  std::snprintf(digits, sizeof digits, "%016" PRIx64, hash);
  return digits;
}

}  // namespace

Coverage::Coverage(std::string_view text, const Source& source) : size_(source.lines + 1) {
  constexpr int access = PROT_READ | PROT_WRITE;
  void* memory = MAP_FAILED;
  if (const char* folder = std::getenv("STANDIN_COVERAGE_DIR"); folder && *folder) {
    path_ = folder + ("/" + hash_of(text));
    // Neither file is emptied first, since another process may be writing the same bytes.
    const int copy = open((path_ + ".ptx").c_str(), O_WRONLY | O_CREAT | O_CLOEXEC, 0644);
    const int file = open((path_ + ".lines").c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0644);
    if (write(copy, text.data(), text.size()) == ssize_t(text.size()) && ftruncate(file, size_) == 0) {
      memory = mmap(nullptr, size_, access, MAP_SHARED, file, 0);
    }
    close(copy);
    close(file);
  } else {
    memory = mmap(nullptr, size_, access, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  }
  if (memory == MAP_FAILED) throw Refusal{1, "cannot keep the coverage record " + path_};
  lines_ = static_cast<uint8_t*>(memory);
  for (const Function& function : source.functions) {
    for (const Statement& statement : function.body) {
      if (statement.kind == Statement::instruction) add(statement.line, has_instruction);
    }
  }
}

Coverage::~Coverage() { munmap(lines_, size_); }

void Coverage::record(const Fault& fault) const {
  if (FILE* file = path_.empty() ? nullptr : std::fopen((path_ + ".faults").c_str(), "ae")) {
    std::fprintf(file, "%s\n", fault.report.c_str());
    std::fclose(file);
  }
}

}  // namespace ptx
