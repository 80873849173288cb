#include "link.h"

#include <poll.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <cerrno>

using namespace standin;

namespace {

constexpr int abort_check_ms = 2;

int new_socket() { return socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0); }

bool is_transient(ssize_t result) { return result < 0 && (errno == EAGAIN || errno == EINTR); }

}  // namespace

Link::~Link() {
  if (socket_ >= 0) close(socket_);
}

bool Link::await(int socket, short events) {
  for (pollfd request = {socket, events, 0}; !aborted_;) {
    if (poll(&request, 1, abort_check_ms) > 0) return true;
  }
  return false;
}

bool Link::hang() { return await(-1, 0); }  // poll ignores a negative descriptor

bool Link::connect(const std::string& name, bool listens) {
  sockaddr_un address = {AF_UNIX, {}};
  name.copy(address.sun_path + 1, sizeof address.sun_path - 1);
  auto* generic = reinterpret_cast<sockaddr*>(&address);
  if (listens) {
    int listener = new_socket();
    if (bind(listener, generic, sizeof address) == 0 && listen(listener, 1) == 0 && await(listener, POLLIN)) {
      socket_ = accept4(listener, nullptr, nullptr, SOCK_NONBLOCK | SOCK_CLOEXEC);
    }
    close(listener);
    return socket_ >= 0 || hang();
  }
  for (socket_ = new_socket(); !aborted_; poll(nullptr, 0, abort_check_ms)) {
    if (::connect(socket_, generic, sizeof address) == 0) return true;
  }
  return false;
}

bool Link::write(const void* data, size_t bytes) {
  for (size_t done = 0; done < bytes;) {
    if (!await(socket_, POLLOUT)) return false;
    ssize_t result = send(socket_, static_cast<const char*>(data) + done, bytes - done, MSG_NOSIGNAL);
    if (result > 0) done += result;
    else if (!is_transient(result)) return hang();
  }
  return true;
}

bool Link::read(void* data, size_t bytes) {
  for (size_t done = 0; done < bytes;) {
    if (!await(socket_, POLLIN)) return false;
    ssize_t result = recv(socket_, static_cast<char*>(data) + done, bytes - done, 0);
    if (result > 0) done += result;
    else if (!is_transient(result)) return hang();
  }
  return true;
}
