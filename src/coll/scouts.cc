#include "coll/scouts.h"

#include <algorithm>
#include <cerrno>
#include <limits>
#include <utility>

#include "base/text.h"

namespace weft::coll {
namespace {

// A job can do without an aggregator, so it does not wait long. This still allows for three lost SYNs.
constexpr Time kPatienceForAggregators = std::chrono::seconds(10);

}  // namespace

Scouts::Scouts(const Setup& setup, Switchboard& board, const Seat& seat, std::span<const Site> sites,
               const Knock& knock)
    : setup_(setup), board_(board), seat_(seat), patience_(std::min(setup.patience, kPatienceForAggregators)) {
  Result<std::unique_ptr<fabric::Bootstrap>> dialler = setup.openDialler();
  if (dialler) dialler_ = std::move(*dialler);
  const std::vector<std::byte> greeting = encode(Opening{}, knock);
  for (const Site& site : sites) {
    Scout& scout = scouts_.emplace_back();
    scout.site = site;
    if (!dialler) scout.site.problem = dialler.error().message;
    if (!dialler) continue;
    for (const base::IpAddress& address : site.addresses) {
      dials_.emplace(dialler_->connect(std::nullopt, address, site.port, greeting), scouts_.size() - 1);
      ++scout.openDials;
    }
  }
}

Scouts::Scouts(const Setup& setup, Switchboard& board, const Seat& seat, std::span<const Handle> ranks)
    : setup_(setup), board_(board), seat_(seat), patience_(setup.patience) {
  for (const Handle& handle : ranks) {
    Scout& scout = scouts_.emplace_back();
    scout.site.name = base::format("the rank with handle {}", scouts_.size() - 1);
    scout.line = board.dial(handle, Hello::Purpose::Reduction, seat);
  }
}

void Scouts::dismiss() {
  for (const Scout& scout : scouts_) {
    if (scout.arrived()) scout.line->tell(Farewell{});
  }
}

bool Scouts::advance() {
  while (const std::optional<fabric::BootstrapEvent> event = dialler_ ? dialler_->poll() : std::nullopt)
    onEvent(*event);
  bool waiting = false;
  for (const Scout& scout : scouts_) {
    if (scout.line) scout.line->advance();
    waiting = waiting || (scout.line ? !scout.line->ready() && !scout.line->fault() : scout.openDials > 0);
  }
  return !waiting || setup_.clock->now() - startedAt_ >= patience_;
}

void Scouts::onEvent(const fabric::BootstrapEvent& event) {
  const auto dial = dials_.extract(event.socket);
  if (!dial) return;
  Scout& scout = scouts_[dial.mapped()];
  if (scout.openDials == 0) return;
  --scout.openDials;
  if (event.kind == fabric::BootstrapEvent::Kind::Message) {
    scout.socket = event.socket;
    onAnswer(scout, event.message);
  } else if (event.kind == fabric::BootstrapEvent::Kind::Refused) {
    if (scout.site.problem.empty()) scout.site.problem = "nothing listens there";
  } else {
    const bool stranger = event.error == 0 || event.error == EPROTO || event.error == ECONNRESET;
    scout.site.problem =
        stranger ? "what listens there does not answer like an aggregator" : base::explainErrno(event.error);
  }
}

void Scouts::onAnswer(Scout& scout, std::span<const std::byte> message) {
  base::Reader reader(message);
  const std::optional<Opening> opening = reader.read<Opening>();
  const std::optional<Answer> answer = reader.read<Answer>();
  std::string& problem = scout.site.problem;
  if (opening && opening->version != kCollVersion) {
    problem = base::format(
        "it speaks version {} of the CollNet protocol, and this rank version {}; install one "
        "release of Weft everywhere",
        opening->version, kCollVersion);
  } else if (!answer) {
    problem = "what listens there is not an aggregator";
  } else if (answer->kind == Answer::Kind::WrongToken) {
    wrongToken_ = true;
    problem = "the token is wrong; give both sides the same WEFT_TOKEN or WEFT_TOKEN_FILE";
  } else if (answer->kind == Answer::Kind::Refusal) {
    problem = base::printable(answer->refusal);
  } else {
    scout.openDials = 0;
    problem.clear();
    scout.redundant =
        std::any_of(scouts_.begin(), scouts_.end(), [&](const Scout& other) { return other.id == answer->aggregator; });
    if (scout.redundant) return;
    scout.id = answer->aggregator;
    scout.reducerBytes = answer->reducerBytes;
    scout.line = board_.dial(answer->handle, Hello::Purpose::Reduction, seat_);
  }
}

void Scouts::describe(Report& report) const {
  report.wrongToken = wrongToken_;
  report.reducerBytes = std::numeric_limits<uint64_t>::max();
  std::vector<std::string> misses;
  for (const Scout& scout : scouts_) {
    if (scout.arrived() && scout.id != kNoAggregator) {
      report.reached.values.push_back(scout.id);
      report.reducerBytes = std::min(report.reducerBytes, scout.reducerBytes);
    }
    if (scout.arrived() || scout.redundant) continue;
    std::string problem = scout.line && scout.line->fault() ? scout.line->fault()->message : scout.site.problem;
    if (problem.empty()) {
      problem = base::format("no answer{} within {:g} s; check routes and firewalls",
                             scout.line ? " over libfabric" : "", seconds(patience_));
    }
    misses.push_back(base::format("{} ({})", scout.site.name, problem));
  }
  report.misses = base::join(misses).substr(0, kMaxReasonBytes);
}

std::vector<Scouts::Scout> Scouts::take(std::span<const AggregatorId> ids) {
  std::vector<Scout> taken;
  if (ids.empty()) taken = std::exchange(scouts_, {});
  for (const AggregatorId id : ids) {
    const auto found = std::find_if(scouts_.begin(), scouts_.end(), [&](const Scout& scout) { return scout.id == id; });
    taken.push_back(found != scouts_.end() ? std::exchange(*found, {}) : Scout{});
  }
  const auto usable = [](const Scout& scout) { return scout.line && scout.line->ready(); };
  return std::all_of(taken.begin(), taken.end(), usable) ? taken : std::vector<Scout>();
}

}  // namespace weft::coll
