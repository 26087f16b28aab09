#include "link/handshake.h"

#include <cerrno>

#include "base/host_port.h"
#include "base/log.h"

namespace weft::link {
namespace {

std::string nameOf(const stats::Identity& identity, const IpAddresses& addresses) {
  const std::string process = identity.describeProcess();
  return base::format("peer {} ({}{}{})", base::printable(identity.host), process, process.empty() ? "" : ", ",
                      addresses.empty() ? "no address" : addresses[0].text());
}

std::string describe(const WireConfig& config) {
  return base::printable(base::format("protocol {} over {} with eager messages up to {} bytes", config.protocol,
                                      config.provider, config.eagerBytes));
}

}  // namespace

std::optional<Error> findMismatch(const PeerInfo& ours, const PeerInfo& theirs) {
  const WireConfig& here = ours.config;
  const WireConfig& there = theirs.config;
  if (here.protocol != there.protocol || here.provider != there.provider || here.eagerBytes != there.eagerBytes) {
    return Error{Status::InvalidUsage,
                 base::format("{} runs {}, but this rank runs {}; give every rank the same WEFT_PROTOCOL and "
                              "FI_PROVIDER, and the same build of Weft",
                              nameOf(theirs.identity, theirs.bootstrapAddresses), describe(there), describe(here))};
  }
  if (here.ncclInputs == there.ncclInputs || here.ncclInputs.empty() || there.ncclInputs.empty()) return std::nullopt;
  return Error{
      Status::InvalidUsage,
      base::format(
          "{} runs NCCL with {}, but this rank runs it with {}, so they would plan collectives "
          "differently; give every rank the same kind of NIC or NCCL_PROTO=Simple, and the same OFI_NCCL_NET_LATENCY, "
          "NCCL_TUNER_PLUGIN, NCCL_MIN_NCHANNELS and NCCL_MIN_CTAS",
          nameOf(theirs.identity, theirs.bootstrapAddresses), base::printable(there.ncclInputs), here.ncclInputs)};
}

void Handshake::start(const ListenHandle& target) {
  identity_.host = target.host;
  setTarget(target, 0);
  connection_.tick(false, false);
}

void Handshake::setTarget(const ListenHandle& target, uint64_t knownCookie) {
  peer_.setName(nameOf(identity_, target.addresses));
  if (!target.addresses.empty()) address_ = base::HostPort{target.addresses[0].text(), target.port}.text();
  const Preamble preamble{kWireVersion, remoteDevice_, target.listener};
  connection_.setTarget(target.addresses, target.port, encodeBootstrapMessage(preamble, Hello{knownCookie, own_}));
}

void Handshake::onHello(fabric::SocketId socket, const PeerInfo& info) {
  connection_.adopt(socket);
  learn(info);
}

void Handshake::learn(const PeerInfo& info) {
  if (remote_) {
    if (info.control.version > remote_->control.version) remote_->control = info.control;
    return;
  }
  remote_ = info;
  identity_ = info.identity;
  aimAtRemote();
}

void Handshake::aimAtRemote() {
  setTarget({remoteDevice_, 0, remote_->bootstrapPort, remote_->bootstrapAddresses, identity_.host}, remote_->cookie);
}

void Handshake::setControlAddresses(const ControlAddresses& addresses) {
  own_.control = addresses;
  if (remote_) aimAtRemote();
}

void Handshake::onEvent(const fabric::BootstrapEvent& event) {
  switch (event.kind) {
    case fabric::BootstrapEvent::Kind::Message:
      if (connection_.isAttempt(event.socket)) onReply(event.socket, event.message);
      return;
    case fabric::BootstrapEvent::Kind::Refused:
      return onRefused(event.socket);
    case fabric::BootstrapEvent::Kind::Lost:
      connection_.onLost(event.socket, event.error);
      if (!remote_ && (event.error == EMFILE || event.error == ENFILE)) {
        peer_.fail({Status::SystemError,
                    base::format("cannot connect to {}: {}", peer_.name(), base::explainErrno(event.error))});
      }
      return;
  }
}

// If anything but our peer answers at its port, that port counts as refusing.
void Handshake::onReply(fabric::SocketId socket, std::span<const std::byte> message) {
  base::Reader reader(message);
  const std::optional<Preamble> preamble = reader.read<Preamble>();
  if (!preamble || preamble->device != remoteDevice_) return onRefused(socket);
  if (preamble->version != kWireVersion) return peer_.fail(versionMismatch(preamble->version));
  const HelloReply reply = reader.read<HelloReply>().value_or(HelloReply{});
  switch (reply.outcome) {
    case HelloReply::Outcome::WrongDevice:
      return onRefused(socket);
    case HelloReply::Outcome::GivenUp:
      return liveness_.onGivenUp();
    case HelloReply::Outcome::Mismatch:
      if (const std::optional<Error> mismatch = findMismatch(own_, reply.info)) return peer_.fail(*mismatch);
      return onRefused(socket);
    case HelloReply::Outcome::Accepted:
      if (remote_ && reply.info.generation > remote_->generation) return liveness_.onGivenUp();
      connection_.onAccepted(socket);
      liveness_.onAccepted();
      return learn(reply.info);
  }
}

void Handshake::onRefused(fabric::SocketId socket) {
  if (const std::optional<base::IpAddress> address = connection_.onRefused(socket)) liveness_.onRefused(*address);
}

}  // namespace weft::link
