#include "topo/netlink.h"

// The C library's headers must come before the kernel's.
#include <sys/socket.h>
#include <unistd.h>

#include <linux/netlink.h>
#include <linux/rtnetlink.h>

#include <cerrno>

namespace weft::topo::netlink {
namespace {

constexpr size_t padded(size_t bytes) { return (bytes + 3) & ~size_t{3}; }

struct KernelSocket {
  KernelSocket() = default;
  KernelSocket(const KernelSocket&) = delete;
  KernelSocket& operator=(const KernelSocket&) = delete;
  ~KernelSocket() {
    if (descriptor >= 0) close(descriptor);
  }

  int descriptor = socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC, NETLINK_ROUTE);
};

}  // namespace

std::string readText(Bytes bytes) {
  const auto* text = reinterpret_cast<const char*>(bytes.data());
  return bytes.empty() ? std::string() : std::string(text, strnlen(text, bytes.size()));
}

std::optional<Bytes> findAttribute(Bytes attributes, uint16_t type) {
  for (;;) {
    const auto tag = read<rtattr>(attributes);
    if (tag.rta_len < sizeof tag || tag.rta_len > attributes.size()) return std::nullopt;
    if ((tag.rta_type & NLA_TYPE_MASK) == type) return attributes.first(tag.rta_len).subspan(sizeof tag);
    attributes = after(attributes, padded(tag.rta_len));
  }
}

Request::Request(uint16_t type, Bytes header) : type_(type), message_(sizeof(nlmsghdr)) { append(header); }

void Request::add(uint16_t attribute, Bytes value) {
  const rtattr tag{static_cast<uint16_t>(sizeof(rtattr) + value.size()), attribute};
  append(std::as_bytes(std::span(&tag, 1)));
  append(value);
}

void Request::append(Bytes bytes) {
  const size_t at = message_.size();
  message_.resize(at + padded(bytes.size()));
  std::memcpy(&message_[at], bytes.data(), bytes.size());
}

std::optional<int> Request::get(const Visit& visit) { return exchange(NLM_F_ACK, 2048, visit); }
std::optional<int> Request::dump(const Visit& visit) { return exchange(NLM_F_DUMP, 32768, visit); }

// The kernel answers within send and recv, so neither waits.
std::optional<int> Request::exchange(uint16_t flags, size_t bufferBytes, const Visit& visit) {
  const nlmsghdr own{static_cast<uint32_t>(message_.size()), type_, static_cast<uint16_t>(NLM_F_REQUEST | flags), 0, 0};
  std::memcpy(message_.data(), &own, sizeof own);
  const KernelSocket kernel;
  if (send(kernel.descriptor, message_.data(), message_.size(), 0) < 0) return std::nullopt;

  std::vector<std::byte> buffer(bufferBytes);
  for (ssize_t got = 0; (got = recv(kernel.descriptor, buffer.data(), buffer.size(), MSG_DONTWAIT)) > 0;) {
    for (Bytes rest(buffer.data(), static_cast<size_t>(got)); !rest.empty();) {
      const auto header = read<nlmsghdr>(rest);
      if (header.nlmsg_len < sizeof header || header.nlmsg_len > rest.size()) return std::nullopt;
      const Bytes body = rest.first(header.nlmsg_len).subspan(sizeof header);
      if (header.nlmsg_type == NLMSG_DONE || header.nlmsg_type == NLMSG_ERROR) return -read<int>(body);
      visit(body);
      rest = after(rest, padded(header.nlmsg_len));
    }
  }
  return std::nullopt;
}

}  // namespace weft::topo::netlink
