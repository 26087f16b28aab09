#include "host/tcp.h"

#include <netinet/in.h>
#include <netinet/tcp.h>

#include <algorithm>
#include <cerrno>

namespace weft::host {
namespace {

bool mustWait(int error) { return error == EAGAIN || error == EINTR; }

}  // namespace

Descriptor openTcpSocket(int family) {
  return Descriptor::open([&] { return socket(family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0); });
}

Descriptor acceptFrom(const Descriptor& listener) {
  const int number = listener.get();
  return Descriptor::open([&] { return accept4(number, nullptr, nullptr, SOCK_NONBLOCK | SOCK_CLOEXEC); });
}

void setOption(const Descriptor& socket, int level, int name, int value) {
  setsockopt(socket.get(), level, name, &value, sizeof value);
}

int listenOn(const Descriptor& socket, const base::SocketAddress& address) {
  setOption(socket, SOL_SOCKET, SO_REUSEADDR,
            1);  // the last job's connections may linger on a port that the user chose
  return bind(socket.get(), address.raw(), address.size()) == 0 && listen(socket.get(), SOMAXCONN) == 0 ? 0 : errno;
}

int startConnecting(const Descriptor& socket, const base::SocketAddress& address) {
  return connect(socket.get(), address.raw(), address.size()) == 0 || errno == EINPROGRESS ? 0 : errno;
}

FramedSocket::FramedSocket(Descriptor socket, const FrameFormat& format) : socket_(std::move(socket)), format_(format) {
  setOption(socket_, IPPROTO_TCP, TCP_NODELAY, 1);
}

void FramedSocket::queue(std::string_view tag, std::string_view payload) {
  output_ += tag;
  for (size_t i = 0; i < format_.lengthBytes; ++i) output_ += static_cast<char>(payload.size() >> (8 * i));
  output_ += payload;
}

int FramedSocket::flush() {
  if (output_.empty()) return 0;
  const ssize_t sent = ::send(descriptor(), output_.data(), output_.size(), MSG_NOSIGNAL);
  if (sent < 0 && mustWait(errno)) return 0;
  const int error = sent < 0 ? errno : 0;
  output_.erase(0, sent < 0 ? output_.size() : static_cast<size_t>(sent));
  if (output_.empty()) output_.shrink_to_fit();  // most sockets stay open for long, and idle
  return error;
}

int FramedSocket::send(std::string_view tag, std::string_view payload) {
  queue(tag, payload);
  return flush();
}

// A stranger is refused at its first wrong byte, without waiting for a whole header.
std::optional<Frame> FramedSocket::receive() {
  const size_t tagBytes = format_.tags.front().size();
  const size_t headerBytes = tagBytes + format_.lengthBytes;
  const bool hasHeader = readUpTo(headerBytes);
  if (input_.empty()) return std::nullopt;
  const auto tag = std::find_if(format_.tags.begin(), format_.tags.end(),
                                [&](std::string_view known) { return known.starts_with(input_.substr(0, tagBytes)); });
  size_t length = 0;
  for (size_t i = headerBytes; hasHeader && i > tagBytes; --i)
    length = length << 8 | static_cast<uint8_t>(input_[i - 1]);
  if (refusing_ || tag == format_.tags.end() || length > format_.maxPayloadBytes) end_ = EPROTO;
  if (!hasHeader || !readUpTo(headerBytes + length)) return std::nullopt;
  return Frame{*tag, std::exchange(input_, {}).substr(headerBytes)};
}

// Whether input_ now holds at least that many bytes.
bool FramedSocket::readUpTo(size_t bytes) {
  const size_t had = input_.size();
  if (end_ || had >= bytes) return !end_;
  input_.resize(bytes);
  const ssize_t got = recv(descriptor(), &input_[had], bytes - had, 0);
  if (got == 0) end_ = 0;
  if (got < 0 && !mustWait(errno)) end_ = errno;
  input_.resize(had + static_cast<size_t>(std::max<ssize_t>(got, 0)));
  return input_.size() == bytes;
}

}  // namespace weft::host
