// The tool's own connections between its processes. They do not go through the plugin that is being tested.
#pragma once

#include <poll.h>

#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "cli/clock.h"
#include "host/tcp.h"

namespace weft::cli {

// The tags of the frames.
inline constexpr std::string_view kHelloFrame = "\xd1";
inline constexpr std::string_view kWelcomeFrame = "\xd2";
inline constexpr std::string_view kDataFrame = "\xd3";
inline constexpr std::string_view kHeartbeatFrame = "\xd4";
inline constexpr std::string_view kAbortFrame = "\xd5";  // its payload says why

class MessageSocket : public host::FramedSocket {
 public:
  explicit MessageSocket(host::Descriptor socket);

  // Flushes, and blocks for up to `limit` to receive a frame.
  std::optional<host::Frame> await(Seconds limit);
  // What to poll for once receive() has returned nothing.
  [[nodiscard]] pollfd event() const;
};

// One rank's sockets. Rank 0 has one to every other rank, and those have one to rank 0.
struct JobSockets {
  int rank = 0;
  int size = 0;
  std::map<int, MessageSocket> sockets{};  // by the rank at the other end
};

// Whether any of them became ready within `limit`.
bool awaitAny(std::span<pollfd> events, Seconds limit);
inline bool await(pollfd event, Seconds limit) { return awaitAny({&event, 1}, limit); }

// Without its newline. Empty if the stream ends, or `limit` passes, before a whole line has come.
std::string readLine(int descriptor, Seconds limit);

}  // namespace weft::cli
