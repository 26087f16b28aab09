#include "cli/launch/rendezvous.h"

#include <netinet/in.h>

#include <algorithm>
#include <list>
#include <thread>

#include "base/try.h"
#include "cli/console.h"
#include "cli/environment.h"
#include "cli/launch/pmi.h"
#include "cli/launch/pmix.h"
#include "cli/numbers.h"
#include "host/resolver.h"

namespace weft::cli {
namespace {

constexpr int kProtocolVersion = 3;
constexpr size_t kMaxStrangers = 64;
constexpr Seconds kConnectLimit{2};
constexpr Seconds kRetryPause{0.1};

// A hello is the client's rank, a space, and this.
std::string describeRun(const JobMember& member) {
  return base::format("{} ranks, job {:x}, protocol {}", member.ranks, member.job, kProtocolVersion);
}

Result<host::Descriptor> listenAt(const std::string& ip, uint16_t port) {
  const base::SocketAddress address = WEFT_TRY(host::resolve(ip, port)).front();
  host::Descriptor listener = host::openTcpSocket(address.family());
  if (!listener) return failure(Status::SystemError, base::explainErrno(errno));
  if (address.family() == AF_INET6) host::setOption(listener, IPPROTO_IPV6, IPV6_V6ONLY, 0);
  if (const int error = host::listenOn(listener, address))
    return failure(Status::SystemError, base::explainErrno(error));
  return listener;
}

// Listens at exactly that address if it is an IP address or localhost. Otherwise listens on all interfaces, because a
// host often resolves its own name to a loopback address. Port 0 takes a free one.
Result<host::Descriptor> listenAt(const CoordinatorAddress& address) {
  const std::string name = address.hosts.front() == "localhost" ? "127.0.0.1" : address.hosts.front();
  const bool exact = address.hosts.size() == 1 && base::IpAddress::parse(name);
  auto listener = listenAt(exact ? name : "::", address.port);
  if (!listener && !exact) listener = listenAt("0.0.0.0", address.port);
  if (listener) return listener;
  return fail(Status::SystemError,
              "rank 0 cannot listen at {}: {}; pass --coordinator HOST:PORT with its own address and a free port",
              address.text(), listener.error().message);
}

// Tries each address of the host once, for at most `limit` each.
Result<MessageSocket> connectTo(const std::string& name, uint16_t port, Seconds limit) {
  const std::vector<base::SocketAddress> addresses = WEFT_TRY(host::resolve(name, port));
  Error last;
  for (const base::SocketAddress& address : addresses) {
    host::Descriptor socket = host::openTcpSocket(address.family());
    int error = socket ? 0 : errno;
    if (socket) {
      // The kernel may give this socket the very port that rank 0, on the same host, has yet to listen on.
      host::setOption(socket, SOL_SOCKET, SO_REUSEADDR, 1);
      error = host::startConnecting(socket, address);
    }
    if (error == 0 && !await({socket.get(), POLLOUT, 0}, limit)) error = ETIMEDOUT;
    socklen_t size = sizeof error;
    if (error == 0) getsockopt(socket.get(), SOL_SOCKET, SO_ERROR, &error, &size);
    if (error == 0) return MessageSocket(std::move(socket));
    last = {socket ? Status::RemoteError : Status::SystemError, base::explainErrno(error)};
  }
  return failure(last);
}

// Rank 0's part. It serves all clients at once, so a silent one holds up nobody.
class RankAcceptor {
 public:
  RankAcceptor(const JobMember& self, host::Descriptor listener) : self_(self), listener_(std::move(listener)) {}

  Result<JobSockets> admitAll(Seconds timeout, MissingRanks ifMissing) {
    const Stopwatch waited;
    while (missingCount() > 0) {
      if (waited.elapsed() > timeout) {
        if (ifMissing == MissingRanks::AreLeftOut) break;
        return giveUp(timeout);
      }
      std::vector<pollfd> events{{listener_.get(), POLLIN, 0}};
      for (const MessageSocket& client : clients_) events.push_back(client.event());
      awaitAny(events, timeout - waited.elapsed());
      if (host::Descriptor accepted = host::acceptFrom(listener_)) {
        clients_.emplace_back(std::move(accepted));
      } else if (errno == EMFILE || errno == ENFILE) {
        return fail(Status::SystemError, "cannot accept another rank: {}", base::explainErrno(errno));
      }
      clients_.remove_if([this](MessageSocket& client) { return serve(client); });
      if (clients_.size() > missingCount() + kMaxStrangers) clients_.pop_front();
    }
    return JobSockets{0, self_.ranks, std::move(admitted_)};
  }

 private:
  [[nodiscard]] size_t missingCount() const { return static_cast<size_t>(self_.ranks) - 1 - admitted_.size(); }

  // Returns true once the client has been admitted or refused, or has gone.
  bool serve(MessageSocket& client) {
    const auto frame = client.receive();
    if (!frame) return client.end().has_value();
    if (frame->tag != kHelloFrame) return true;
    if (const auto rank = checkHello(frame->payload)) {
      client.send(kWelcomeFrame);
      admitted_.emplace(*rank, std::move(client));
    } else {
      printWarning("turned a caller away: " + rank.error().message);
      client.send(kAbortFrame, rank.error().message);
    }
    return true;
  }

  [[nodiscard]] Result<int> checkHello(std::string_view hello) const {
    const size_t space = std::min(hello.find(' '), hello.size());
    const std::string_view run = base::trim(hello.substr(space));
    if (run != describeRun(self_)) {
      return fail(Status::InvalidUsage, "it belongs to another run ({:.80}) than rank 0 ({})", base::printable(run),
                  describeRun(self_));
    }
    const uint64_t rank = parseUnsigned(hello.substr(0, space)).value_or(0);
    if (rank == 0 || std::cmp_greater_equal(rank, self_.ranks) || admitted_.contains(static_cast<int>(rank))) {
      return fail(Status::InvalidUsage, "rank {} is already taken or out of range", rank);
    }
    return static_cast<int>(rank);
  }

  tl::unexpected<Error> giveUp(Seconds timeout) {
    std::vector<std::string> missing;
    for (int rank = 1; rank < self_.ranks; ++rank) {
      if (!admitted_.contains(rank)) missing.push_back(std::to_string(rank));
    }
    const std::string message = base::format(
        "rank {} did not reach rank 0 at {} within {} s (--timeout); check that all ranks started and the port is open",
        listOfSome(missing), self_.coordinator.text(), timeout.count());
    for (auto& [rank, socket] : admitted_) socket.send(kAbortFrame, message);
    return failure(Status::RemoteError, message);
  }

  const JobMember& self_;
  host::Descriptor listener_;
  std::list<MessageSocket> clients_;  // oldest first
  std::map<int, MessageSocket> admitted_;
};

// After a RemoteError another attempt may succeed. Any other error is final.
Result<MessageSocket> tryToJoin(const JobMember& self, const std::string& name, Seconds limit) {
  const Stopwatch waited;
  MessageSocket socket = WEFT_TRY(connectTo(name, self.coordinator.port, std::min(limit, kConnectLimit)));
  socket.send(kHelloFrame, base::format("{} {}", self.rank, describeRun(self)));
  const std::optional<host::Frame> reply = socket.await(limit - waited.elapsed());
  if (reply && reply->tag == kWelcomeFrame) return socket;
  if (reply && reply->tag == kAbortFrame) {
    return fail(Status::InvalidUsage, "it was turned away: {}", base::printable(reply->payload));
  }
  return fail(Status::RemoteError, "what listens there does not answer like rank 0");
}

Result<MessageSocket> joinRankZero(JobMember& self, Seconds timeout) {
  if (self.pmiDescriptor) {
    const std::string published = WEFT_TRY(broadcastOverPmi(*self.pmiDescriptor, {}, timeout));
    self.coordinator = WEFT_TRY(CoordinatorAddress::parse(published));
  }
  const Stopwatch waited;
  const std::vector<std::string>& hosts = self.coordinator.hosts;
  for (size_t attempt = 0;; ++attempt) {
    auto socket = tryToJoin(self, hosts[attempt % hosts.size()], std::max(timeout - waited.elapsed(), kRetryPause));
    if (socket) return socket;
    const Error& error = socket.error();
    const std::string what = base::format("rank {} cannot join rank 0 at {}", self.rank, self.coordinator.text());
    const bool isOneUnknownName = error.status == Status::InvalidArgument && hosts.size() > 1;
    if (error.status != Status::RemoteError && !isOneUnknownName)
      return fail(error.status, "{}: {}", what, error.message);
    if (waited.elapsed() > timeout) {
      return fail(error.status, "{} within {} s (--timeout): {}; check that it runs, or pass another --coordinator",
                  what, timeout.count(), error.message);
    }
    std::this_thread::sleep_for(kRetryPause);
  }
}

}  // namespace

Result<JobSockets> connectRanks(JobMember self, Seconds timeout, MissingRanks ifMissing) {
  if (self.asksPmix) self.coordinator.hosts = WEFT_TRY(askPmixForRankZero());
  if (self.rank != 0) {
    JobSockets job{self.rank, self.ranks};
    job.sockets.emplace(0, WEFT_TRY(joinRankZero(self, timeout)));
    return job;
  }
  if (self.pmiDescriptor) {
    self.coordinator.hosts = {variable("MPI_LOCALNRANKS") == std::to_string(self.ranks) ? "127.0.0.1" : hostName()};
  }
  host::Descriptor listener = WEFT_TRY(listenAt(self.coordinator));
  if (const auto bound = base::SocketAddress::boundTo(listener.get())) self.coordinator.port = bound->port();
  if (self.pmiDescriptor) WEFT_TRY(broadcastOverPmi(*self.pmiDescriptor, self.coordinator.text(), timeout));
  return RankAcceptor(self, std::move(listener)).admitAll(timeout, ifMissing);
}

}  // namespace weft::cli
