#include "cli/launch/channel.h"

#include <sys/socket.h>

#include <algorithm>
#include <cerrno>

namespace weft::cli {
namespace {

constexpr size_t kLengthBytes = 4;
constexpr size_t kHeaderBytes = 1 + kLengthBytes;
constexpr size_t kMaxPayloadBytes = size_t{1} << 20;

bool worthRetrying(int error) { return error == EAGAIN || error == EINTR; }

}  // namespace

void Channel::queue(Frame::Kind kind, std::string_view payload) {
  outgoing_ += static_cast<char>(kind);
  for (size_t i = 0; i < kLengthBytes; ++i) outgoing_ += static_cast<char>(payload.size() >> (8 * i));
  outgoing_ += payload;
}

void Channel::flush() {
  if (outgoing_.empty()) return;
  const ssize_t written = ::send(socket_.get(), outgoing_.data(), outgoing_.size(), MSG_NOSIGNAL);
  if (written >= 0) {
    outgoing_.erase(0, static_cast<size_t>(written));
  } else if (!worthRetrying(errno)) {
    outgoing_.clear();  // receive() reports the loss, after whatever the other side said last
  }
}

void Channel::send(Frame::Kind kind, std::string_view payload) {
  queue(kind, payload);
  flush();
}

std::optional<Frame> Channel::receive() {
  if (ended_ || !readUpTo(kHeaderBytes)) return std::nullopt;
  const auto kind = static_cast<Frame::Kind>(incoming_[0]);
  size_t length = 0;
  for (size_t i = 0; i < kLengthBytes; ++i) length |= size_t{static_cast<uint8_t>(incoming_[1 + i])} << (8 * i);
  ended_ = kind < Frame::Kind::Hello || kind > Frame::Kind::Abort || length > kMaxPayloadBytes;
  if (ended_ || !readUpTo(kHeaderBytes + length)) return std::nullopt;
  Frame frame{kind, incoming_.substr(kHeaderBytes)};
  incoming_.clear();
  return frame;
}

std::optional<Frame> Channel::await(Seconds limit) {
  for (const Stopwatch waited;; cli::await(event(), limit - waited.elapsed())) {
    flush();
    std::optional<Frame> frame = receive();
    if (frame || ended_ || waited.elapsed() >= limit) return frame;
  }
}

void Channel::finishSending() { shutdown(socket_.get(), SHUT_WR); }

pollfd Channel::event() const { return {socket_.get(), static_cast<short>(flushed() ? POLLIN : POLLIN | POLLOUT), 0}; }

bool Channel::readUpTo(size_t bytes) {
  const size_t had = incoming_.size();
  if (had >= bytes) return true;
  incoming_.resize(bytes);
  const ssize_t got = recv(socket_.get(), &incoming_[had], bytes - had, 0);
  ended_ = got == 0 || (got < 0 && !worthRetrying(errno));
  incoming_.resize(had + static_cast<size_t>(std::max<ssize_t>(got, 0)));
  return incoming_.size() == bytes;
}

}  // namespace weft::cli
