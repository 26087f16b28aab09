// Puts requests to aggregators' TCP ports, any number at once, and answers their challenges. A bootstrap socket carries
// one message each way, so a request takes two sockets in turn: the first only fetches a challenge.
#pragma once

#include <map>
#include <memory>

#include "coll/proof.h"

namespace weft::coll {

class AdmissionClient {
 public:
  enum class Outcome : uint8_t {
    Accepted,  // and the aggregator has proved that it knows the token
    Refused,
    Stopping,
    WrongToken,
    NothingListens,
    NotAnAggregator,  // or one of another version
    SocketEnded,      // also follows Accepted for a watch, whose socket stays open
  };

  struct Answer {
    size_t key = 0;
    Outcome outcome = Outcome::SocketEnded;
    std::string problem{};  // safe for a log line
    AdmissionReply reply{};
  };

  AdmissionClient(std::unique_ptr<fabric::Bootstrap> bootstrap, fabric::Entropy& entropy, Tokens tokens)
      : bootstrap_(std::move(bootstrap)), entropy_(entropy), tokens_(std::move(tokens)) {}

  // The caller chooses `key`, which comes back in the answer. There is no timeout.
  void ask(size_t key, const base::IpAddress& address, uint16_t port, const AdmissionRequest& request);
  void cancel(size_t key);
  std::optional<Answer> poll();
  void setTokens(Tokens tokens) { tokens_ = std::move(tokens); }

 private:
  struct Exchange {
    size_t key;
    base::IpAddress address;
    uint16_t port;
    AdmissionRequest request;
    int challenges = 0;
    int resets = 0;
    bool isAccepted = false;
  };

  void send(Exchange exchange);
  // Empty if it has answered a challenge.
  std::optional<Answer> onReply(Exchange& exchange, std::span<const std::byte> message);

  std::unique_ptr<fabric::Bootstrap> bootstrap_;
  fabric::Entropy& entropy_;
  Tokens tokens_;
  std::map<fabric::SocketId, Exchange> exchanges_;
};

}  // namespace weft::coll
