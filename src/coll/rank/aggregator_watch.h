// Follows the processes behind the aggregators' TCP ports: which of those in use are stopping or have ended, and which
// others could be used. The transport takes a second to notice a death, and by then a rank that has finished may have
// exited with inputs that the others need again.
//
// It keeps a socket open to each one in use. A socket's end proves nothing, since a firewall may have reset it. So the
// watch connects again, and an aggregator counts as dead only if its port refuses, or another process answers there.
#pragma once

#include "base/backoff.h"
#include "coll/admission_client.h"
#include "coll/rank/setup.h"

namespace weft::coll {

class AggregatorWatch {
 public:
  struct News {
    AggregatorId aggregator;  // one in use
    bool hasEnded;            // otherwise it is stopping
  };

  explicit AggregatorWatch(const Setup& setup);

  // Where these are, as far as it knows. Without ids, all that the settings name.
  [[nodiscard]] std::vector<AggregatorInfo> find(std::span<const AggregatorId> ids) const;
  // With what a ReducerConnector has found out about it.
  void noteTried(const AggregatorInfo& info);
  // A process that was tried or in use, and is not among these, is no candidate for a while.
  void noteView(std::span<const AggregatorId> ids, Time now);

  std::optional<News> poll(Time now);
  // Those that are not in use, and take this rank's token.
  [[nodiscard]] std::vector<AggregatorId> candidates(Time now) const;

 private:
  struct Watched {
    AggregatorInfo info;
    bool inUse = false;
    bool tried = false;
    bool serves = false;  // as of its last answer
    bool owesAnswer = false;
    Time askAt{};  // again, even if the last request is unanswered
    base::Backoff reconnects{std::chrono::milliseconds(1), std::chrono::seconds(1)};
    // Connecting to a process that has failed this group before may stall it.
    base::Backoff holdDown{std::chrono::seconds(30), std::chrono::hours(1)};
  };

  std::optional<News> onAnswer(Watched& watched, const AdmissionClient::Answer& answer, Time now);
  static void identify(Watched& watched, AggregatorId id);

  const Setup& setup_;
  std::optional<AdmissionClient> client_;  // if it failed to open, only the transport notices a death
  std::vector<Watched> watched_;
};

}  // namespace weft::coll
