// One connection of the side channel: a frame out, a frame in, and then only its end.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "host/descriptor.h"

namespace weft::host {

// A frame is a magic number, a length and that many bytes. No call blocks; an `int` result is an errno value.
class SideSocket {
 public:
  enum class Role : uint8_t { Dialled, Accepted };

  struct Reading {
    std::optional<std::vector<std::byte>> message;
    std::optional<int> end;  // 0 for end of file, EPROTO for bytes that are not the one expected frame
  };

  SideSocket(Descriptor socket, Role role);

  [[nodiscard]] int descriptor() const { return socket_.get(); }
  [[nodiscard]] Role role() const { return role_; }
  [[nodiscard]] bool hasOutput() const { return !output_.empty(); }

  void queue(std::span<const std::byte> message);
  // Sends what the kernel takes. On a socket that is still connecting, this is also how a failure shows.
  int flush();
  Reading read();

 private:
  [[nodiscard]] std::optional<size_t> expectedBytes() const;

  Descriptor socket_;
  Role role_;
  bool received_ = false;
  std::vector<std::byte> input_;
  std::vector<std::byte> output_;
};

}  // namespace weft::host
