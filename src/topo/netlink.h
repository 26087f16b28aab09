// Questions to the kernel's routing socket, which answers for this thread's network namespace.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <vector>

namespace weft::topo::netlink {

using Bytes = std::span<const std::byte>;

// The start of `bytes` as a T. What is missing reads as zero.
template <class T>
T read(Bytes bytes) {
  T value{};
  if (!bytes.empty()) std::memcpy(&value, bytes.data(), std::min(sizeof value, bytes.size()));
  return value;
}
inline Bytes after(Bytes bytes, size_t count) { return bytes.subspan(std::min(count, bytes.size())); }
std::string readText(Bytes bytes);

// The value of the first attribute of that type.
std::optional<Bytes> findAttribute(Bytes attributes, uint16_t type);

class Request {
 public:
  template <class Header>
  Request(uint16_t type, const Header& header) : Request(type, Bytes(std::as_bytes(std::span(&header, 1)))) {}
  Request(uint16_t type, Bytes header);

  void add(uint16_t attribute, Bytes value);

  // Both pass the body of each answer to `visit`. They return the errno value with which the kernel rejects the
  // request or else 0, and nothing if the kernel cannot be asked.
  using Visit = std::function<void(Bytes)>;
  [[nodiscard]] std::optional<int> get(const Visit& visit);
  [[nodiscard]] std::optional<int> dump(const Visit& visit);

 private:
  std::optional<int> exchange(uint16_t flags, size_t bufferBytes, const Visit& visit);
  void append(Bytes bytes);

  uint16_t type_;
  std::vector<std::byte> message_;
};

}  // namespace weft::topo::netlink
