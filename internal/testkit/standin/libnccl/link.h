// A connection between two ranks, over an abstract Unix socket.
#pragma once

#include <atomic>
#include <cstddef>
#include <string>

namespace standin {

// Every method blocks until it succeeds or the flag is set, and returns false
// only then. So a dead peer looks like a slow one, as over NVLink or shared memory.
class Link {
 public:
  explicit Link(const std::atomic<bool>& aborted) : aborted_(aborted) {}
  ~Link();

  bool connect(const std::string& name, bool listens);
  bool write(const void* data, size_t bytes);
  bool read(void* data, size_t bytes);
  bool hang();

  template <class T>
  bool exchange(const T& mine, T& theirs) {
    return write(&mine, sizeof mine) && read(&theirs, sizeof theirs);
  }

 private:
  bool await(int socket, short events);

  const std::atomic<bool>& aborted_;
  int socket_ = -1;
};

}  // namespace standin
