// Which lines of a module have run.
#pragma once

#include "syntax.h"

namespace ptx {

// If STANDIN_COVERAGE_DIR names a folder, the record is the file HASH.lines in it,
// with a byte of flags for each line. HASH comes from the text. All
// processes map the same file, so nothing needs merging and a kill loses nothing.
// The text goes to HASH.ptx and the reports of faults to HASH.faults. ../coverage reads them.
class Coverage {
 public:
  Coverage(std::string_view text, const Source& source);
  Coverage(const Coverage&) = delete;
  ~Coverage();

  void reach(int line) {
    if (!(lines_[line] & reached)) add(line, reached);
  }

  void record(const Fault& fault) const;

 private:
  enum Flag : uint8_t { has_instruction = 1, reached = 2 };
  void add(int line, Flag flag) { __atomic_fetch_or(&lines_[line], flag, __ATOMIC_RELAXED); }

  std::string path_;  // without the extension; empty if nothing is kept
  size_t size_;
  uint8_t* lines_;
};

}  // namespace ptx
