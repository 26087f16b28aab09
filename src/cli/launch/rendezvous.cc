#include "cli/launch/rendezvous.h"

#include <algorithm>
#include <list>
#include <map>
#include <thread>

#include "base/try.h"
#include "cli/console.h"
#include "cli/environment.h"
#include "cli/launch/pmi.h"
#include "cli/numbers.h"

namespace weft::cli {
namespace {

constexpr int kProtocolVersion = 1;
constexpr size_t kMaxStrangers = 64;
constexpr size_t kMaxRanksListed = 8;
constexpr Seconds kDialLimit{2};
constexpr Seconds kRedialPause{0.1};

// A hello is the caller's rank, a space, and this.
std::string describeRun(const Membership& member) {
  return base::format("{} ranks, job {:x}, protocol {}", member.ranks, member.job, kProtocolVersion);
}

// Rank 0's side. Callers are served side by side, so one that says nothing holds up nobody.
class Reception {
 public:
  Reception(const Membership& self, Socket listener) : self_(self), listener_(std::move(listener)) {}

  Result<Star> admitAll(Seconds timeout, Absentees absentees) {
    const Stopwatch waited;
    while (missingCount() > 0) {
      if (waited.elapsed() > timeout) {
        if (absentees == Absentees::AreLeftOut) break;
        return giveUp(timeout);
      }
      std::vector<pollfd> events{{listener_.get(), POLLIN, 0}};
      for (const Channel& caller : callers_) events.push_back(caller.event());
      awaitAny(events, timeout - waited.elapsed());
      Socket accepted = WEFT_TRY(acceptFrom(listener_));
      if (accepted) callers_.emplace_back(std::move(accepted));
      callers_.remove_if([this](Channel& caller) { return serve(caller); });
      if (callers_.size() > missingCount() + kMaxStrangers) callers_.pop_front();
    }
    return Star{0, self_.ranks, std::move(admitted_)};
  }

 private:
  [[nodiscard]] size_t missingCount() const { return static_cast<size_t>(self_.ranks) - 1 - admitted_.size(); }

  // Whether the caller has been dealt with.
  bool serve(Channel& caller) {
    const auto frame = caller.receive();
    if (!frame) return caller.ended();
    if (frame->kind != Frame::Kind::Hello) return true;
    if (const auto rank = checkHello(frame->payload)) {
      caller.send(Frame::Kind::Welcome);
      admitted_.emplace(*rank, std::move(caller));
    } else {
      printWarning("turned a caller away: " + rank.error().message);
      caller.send(Frame::Kind::Abort, rank.error().message);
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
    for (int rank = 1; rank < self_.ranks && missing.size() < kMaxRanksListed; ++rank) {
      if (!admitted_.contains(rank)) missing.push_back(std::to_string(rank));
    }
    if (missingCount() > missing.size())
      missing.push_back(base::format("and {} more", missingCount() - missing.size()));
    const std::string message = base::format(
        "rank {} did not reach rank 0 at {} within {} s (--timeout); check that all ranks started and the port is open",
        base::join(missing), self_.coordinator.text(), timeout.count());
    for (auto& [rank, channel] : admitted_) channel.send(Frame::Kind::Abort, message);
    return failure(Status::RemoteError, message);
  }

  const Membership& self_;
  Socket listener_;
  std::list<Channel> callers_;  // oldest first
  std::map<int, Channel> admitted_;
};

// One attempt. A RemoteError may pass; any other error is final.
Result<Channel> call(const Membership& self, const std::string& host, Seconds limit) {
  const Stopwatch waited;
  Socket socket = WEFT_TRY(dial(host, self.coordinator.port, std::min(limit, kDialLimit)));
  Channel channel(std::move(socket));
  channel.send(Frame::Kind::Hello, base::format("{} {}", self.rank, describeRun(self)));
  const std::optional<Frame> reply = channel.await(limit - waited.elapsed());
  if (reply && reply->kind == Frame::Kind::Welcome) return channel;
  if (reply && reply->kind == Frame::Kind::Abort) {
    return fail(Status::InvalidUsage, "it was turned away: {}", base::printable(reply->payload));
  }
  return fail(Status::RemoteError, "what listens there does not answer like rank 0");
}

Result<Channel> callUntilAdmitted(const Membership& self, Seconds timeout) {
  const Stopwatch waited;
  const std::vector<std::string>& hosts = self.coordinator.hosts;
  for (size_t attempt = 0;; ++attempt) {
    auto channel = call(self, hosts[attempt % hosts.size()], std::max(timeout - waited.elapsed(), kRedialPause));
    if (channel) return channel;
    const Error& error = channel.error();
    const std::string what = base::format("rank {} cannot join rank 0 at {}", self.rank, self.coordinator.text());
    if (error.status != Status::RemoteError) return fail(error.status, "{}: {}", what, error.message);
    if (waited.elapsed() > timeout) {
      return fail(error.status, "{} within {} s (--timeout): {}; check that it runs, or pass another --coordinator",
                  what, timeout.count(), error.message);
    }
    std::this_thread::sleep_for(kRedialPause);
  }
}

Result<Star> meetAsRankZero(Membership& self, Seconds timeout, Absentees absentees) {
  if (self.pmiDescriptor) {
    self.coordinator.hosts = {variable("MPI_LOCALNRANKS") == std::to_string(self.ranks) ? "127.0.0.1" : hostName()};
  }
  Socket listener = WEFT_TRY(listenAt(self.coordinator));
  self.coordinator.port = portOf(listener);
  if (self.pmiDescriptor) WEFT_TRY(broadcastOverPmi(*self.pmiDescriptor, self.coordinator.text(), timeout));
  return Reception(self, std::move(listener)).admitAll(timeout, absentees);
}

Result<Star> meetAsOtherRank(Membership& self, Seconds timeout) {
  if (self.pmiDescriptor) {
    const std::string published = WEFT_TRY(broadcastOverPmi(*self.pmiDescriptor, {}, timeout));
    self.coordinator = WEFT_TRY(Address::parse(published));
  }
  Channel channel = WEFT_TRY(callUntilAdmitted(self, timeout));
  Star star{self.rank, self.ranks};
  star.channels.emplace(0, std::move(channel));
  return star;
}

}  // namespace

Result<Star> meet(Membership member, Seconds timeout, Absentees absentees) {
  return member.rank == 0 ? meetAsRankZero(member, timeout, absentees) : meetAsOtherRank(member, timeout);
}

}  // namespace weft::cli
