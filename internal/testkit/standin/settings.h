// Reads the STANDIN_* variables, which standin.go lists.
#pragma once

#include <cstdio>
#include <cstdlib>

namespace standin {

// A malformed value ends the process, since a test would else run with the wrong set-up.
inline long long setting(const char* name, long long fallback) {
  const char* text = std::getenv(name);
  if (!text || !*text) return fallback;
  char* end;
  long long value = std::strtoll(text, &end, 10);
  if (*end || value < 0) {
    std::fprintf(stderr, "stand-in: %s=%s is not a whole number\n", name, text);
    std::_Exit(2);
  }
  return value;
}

}  // namespace standin
