#include "coll/admission_client.h"

#include <cerrno>

namespace weft::coll {
namespace {

// A challenge is lost if the aggregator restarts, or if answering takes very long.
constexpr int kMostChallenges = 3;

// When many ranks connect at once, an aggregator drops the sockets whose requests are slowest to come.
constexpr int kMostResets = 8;

bool isReset(int error) { return error == 0 || error == ECONNRESET || error == EPIPE; }

std::string explainEnd(int error) {
  const bool otherService = isReset(error) || error == EPROTO;
  return otherService ? "what listens there does not answer like an aggregator" : base::explainErrno(error);
}

}  // namespace

void AdmissionClient::ask(size_t key, const base::IpAddress& address, uint16_t port, const AdmissionRequest& request) {
  send({key, address, port, request});
}

void AdmissionClient::send(Exchange exchange) {
  exchange.request.nonce = drawNonce(entropy_);
  Proven<AdmissionRequest> proven{exchange.request};
  if (exchange.challenges > 0) proven.proofs = prove(tokens_, exchange.request);
  const fabric::SocketId socket =
      bootstrap_->connect(std::nullopt, exchange.address, exchange.port, encode(Preamble{}, proven));
  exchanges_.emplace(socket, std::move(exchange));
}

void AdmissionClient::cancel(size_t key) {
  std::erase_if(exchanges_, [&](const auto& entry) {
    if (entry.second.key == key) bootstrap_->close(entry.first);
    return entry.second.key == key;
  });
}

std::optional<AdmissionClient::Answer> AdmissionClient::poll() {
  using Kind = fabric::BootstrapEvent::Kind;
  while (const std::optional<fabric::BootstrapEvent> event = bootstrap_->poll()) {
    auto entry = exchanges_.extract(event->socket);
    if (!entry) continue;
    Exchange& exchange = entry.mapped();
    if (event->kind == Kind::Refused) return Answer{exchange.key, Outcome::NothingListens, "nothing listens there"};
    if (event->kind == Kind::Lost && isReset(event->error) && !exchange.isAccepted && exchange.resets++ < kMostResets) {
      send(exchange);
      continue;
    }
    if (event->kind == Kind::Lost) return Answer{exchange.key, Outcome::SocketEnded, explainEnd(event->error)};
    std::optional<Answer> answer = onReply(exchange, event->message);
    if (answer && answer->outcome == Outcome::Accepted &&
        exchange.request.purpose == AdmissionRequest::Purpose::Watch) {
      exchange.isAccepted = true;
      exchanges_.insert(std::move(entry));
    } else {
      bootstrap_->close(event->socket);
    }
    if (answer) return answer;
  }
  return std::nullopt;
}

std::optional<AdmissionClient::Answer> AdmissionClient::onReply(Exchange& exchange,
                                                                std::span<const std::byte> message) {
  using Kind = AdmissionReply::Kind;
  const auto proven =
      decodeWithPreamble<Proven<AdmissionReply>>(message, "rank", "what listens there is not an aggregator");
  if (!proven) return Answer{exchange.key, Outcome::NotAnAggregator, proven.error().message};
  const AdmissionReply& reply = proven->message;
  const auto answer = [&](Outcome outcome, std::string problem) {
    return Answer{exchange.key, outcome, std::move(problem), reply};
  };
  if (reply.kind == Kind::Challenge) {
    if (++exchange.challenges > kMostChallenges) return answer(Outcome::SocketEnded, "it forgets its challenges");
    exchange.request.challenge = reply.challenge;
    send(exchange);
    return std::nullopt;
  }
  if (reply.kind == Kind::Refused) return answer(Outcome::Refused, base::printable(reply.refusal));
  if (reply.kind == Kind::Stopping) return answer(Outcome::Stopping, kToldToStop);
  if (reply.kind == Kind::WrongToken) {
    return answer(Outcome::WrongToken, "the token is wrong; give both sides the same WEFT_TOKEN or WEFT_TOKEN_FILE");
  }
  if (!isProven(tokens_, exchange.request, *proven)) {
    return answer(Outcome::WrongToken, "what listens there cannot prove that it knows the token");
  }
  return answer(Outcome::Accepted, "");
}

}  // namespace weft::coll
