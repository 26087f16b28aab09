#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>

namespace weft::base {

struct IpAddress {
  enum class Family : uint8_t { None, V4, V6 };

  Family family = Family::None;
  std::array<uint8_t, 16> bytes{};  // network order; IPv4 uses the first four and leaves the rest zero

  static std::optional<IpAddress> parse(const std::string& text);

  [[nodiscard]] std::string text() const;
  [[nodiscard]] bool isLoopback() const;
  [[nodiscard]] bool isLinkLocal() const;
  [[nodiscard]] bool sharesPrefix(const IpAddress& other, unsigned bits) const;

  bool operator==(const IpAddress&) const = default;
};

}  // namespace weft::base
