#include "functional/collnet/collective.h"

#include <algorithm>
#include <cstring>

#include "functional/collnet/samples.h"

namespace weft::functional {
namespace {

constexpr size_t kGapBytes = 24;

class Random {
 public:
  explicit Random(uint64_t seed) : state_(seed * 0x9e3779b97f4a7c15) {}

  size_t below(size_t limit) {
    state_ = state_ * 6364136223846793005 + 1442695040888963407;
    return (state_ >> 33) % limit;
  }

 private:
  uint64_t state_;
};

// Bytes of a window, from its start.
struct Stretch {
  size_t start;
  size_t end;

  [[nodiscard]] size_t bytes() const { return end - start; }
};

Stretch ownedBy(int rank, const Plan& plan) {
  if (plan.kind == Kind::AllReduce) return {0, plan.bytes};
  const auto inWindow = [&](int share) {
    return std::clamp(static_cast<size_t>(share) * plan.bytesPerRank, plan.offset, plan.offset + plan.bytes) -
           plan.offset;
  };
  return {inWindow(rank), inWindow(rank + 1)};
}

// Passes each part's share of a stretch, and its position in the window.
template <class Visit>
void forEachPiece(const std::vector<Slice>& parts, Stretch stretch, Visit visit) {
  size_t position = 0;
  for (const Slice& part : parts) {
    const size_t start = std::max(position, stretch.start);
    const size_t end = std::min(position + part.bytes, stretch.end);
    if (start < end) visit(Bytes(part.data + (start - position), end - start), start);
    position += part.bytes;
  }
}

Bytes bytesOf(const Slice& slice) { return {slice.data, slice.bytes}; }

}  // namespace

Plans randomPlans(const Group& group, size_t count, size_t mostBytes, uint64_t seed) {
  Random shared(seed);
  Random own(seed + 1 + static_cast<uint64_t>(group.rank()));
  const auto ranks = static_cast<size_t>(group.ranks());
  Plans plans(count);
  for (Plan& plan : plans) {
    plan.kind = static_cast<Kind>(shared.below(3));
    plan.type = static_cast<oracle::Type>(shared.below(oracle::kTypes));
    plan.operation = static_cast<oracle::Operation>(shared.below(oracle::kOperations));
    if (plan.kind == Kind::AllGather) plan.type = oracle::Type::Uint8;
    const size_t width = oracle::widthOf(plan.type);
    const size_t scale = mostBytes >> (shared.below(2) * shared.below(20));
    const size_t elements = 1 + shared.below(scale / width + 1);
    plan.bytes = elements * width;
    if (plan.kind != Kind::AllReduce) {
      const size_t perRank = (elements + ranks - 1) / ranks + shared.below(2) * shared.below(elements);
      plan.bytesPerRank = perRank * width;
      plan.offset = shared.below(perRank * ranks - elements + 1) * width;
      plan.parts = 1 + own.below(2) * own.below(9);
    }
    plan.inPlace = own.below(2) == 0;
    plan.misalignment = own.below(2) * own.below(64);
  }
  return plans;
}

Collective::Collective(Group& group, const Plan& plan)
    : group_(group),
      plan_(plan),
      seed_(group.nextSeed()),
      buffer_(plan.misalignment + plan.bytes + (plan.inPlace ? 0 : ownedBy(group.rank(), plan).bytes()) +
              (plan.parts + 2) * kGapBytes) {
  const Bytes memory = buffer_.bytes();
  CHECK_OK(group.plugin().regMr(group.comm(), memory.data(), memory.size(), nccl::kPtrHost, registration_));
  call_.kind = plan.kind;
  call_.type = static_cast<int>(plan.type);
  call_.reduction = static_cast<int>(plan.operation);
  call_.count = plan.bytes / oracle::widthOf(plan.type);
  call_.bytesPerRank = plan.bytesPerRank;
  call_.windowOffset = plan.offset;
  call_.windowBytes = plan.bytes;
  layOut();

  const Samples input = Samples::of(group.rank(), plan.type, seed_);
  if (plan.kind == Kind::AllGather) {
    input.write(bytesOf(call_.own), ownedBy(group.rank(), plan).start);
  } else {
    forEachPiece(call_.parts, {0, plan.bytes}, [&](Bytes piece, size_t position) { input.write(piece, position); });
  }
}

void Collective::layOut() {
  const Stretch owned = ownedBy(group_.rank(), plan_);
  const Bytes space = buffer_.bytes().subspan(plan_.misalignment + kGapBytes);
  cutIntoParts(space, plan_.inPlace ? 0 : kGapBytes);
  const size_t ownStart = plan_.inPlace ? owned.start : plan_.bytes + plan_.parts * kGapBytes;
  std::byte* const inaccessible = buffer_.bytes().data() - kGapBytes;
  call_.own = {owned.bytes() == 0 ? inaccessible : &space[ownStart], owned.bytes(), registration_};
}

// With a gap between them, the parts lie in memory in reverse order.
void Collective::cutIntoParts(Bytes space, size_t gap) {
  Random random(seed_ + static_cast<uint64_t>(group_.rank()));
  size_t position = 0;
  for (size_t left = plan_.parts; left-- > 0;) {
    const size_t rest = plan_.bytes - position;
    const size_t bytes = left == 0 ? rest : random.below(rest / 2 + 1);
    call_.parts.push_back({&space[gap == 0 ? position : rest - bytes + left * gap], bytes, registration_});
    position += bytes;
  }
}

Result Collective::start() {
  result_ = group_.plugin().start(group_.comm(), call_, request_);
  // NCCL would try again without testing the others, and might never get further.
  CHECK_EQ(request_ != nullptr, result_ == Result::Success);
  return result_;
}

bool Collective::poll() {
  if (request_ == nullptr) return true;
  bool done = false;
  result_ = group_.plugin().test(request_, done);
  if (result_ == Result::Success && !done) return false;
  request_ = nullptr;
  if (result_ != Result::Success) return true;
  group_.countFinished(plan_.kind);
  verify();
  return true;
}

Result Collective::wait(Place place) {
  waitFor(
      "a collective", [&] { return poll(); }, place);
  return result_;
}

void Collective::verify() {
  const auto expect = [&](const Samples& samples, Bytes piece, size_t position, const char* what) {
    if (samples.match(piece, position)) return;
    fail(text(what, " is wrong in bytes ", position, " to ", position + piece.size(), " of ",
              std::array{"an all-reduce", "an all-gather", "a reduce-scatter"}[static_cast<size_t>(plan_.kind)], ", ",
              nameOf(plan_.operation), " of ", nameOf(plan_.type), ", window ", plan_.offset, " + ", plan_.bytes, ", ",
              plan_.bytesPerRank, " per rank, ", plan_.parts, " parts", plan_.inPlace ? ", in place" : ""));
  };
  const auto expectInParts = [&](const Samples& samples, Stretch stretch, const char* what) {
    forEachPiece(call_.parts, stretch, [&](Bytes piece, size_t position) { expect(samples, piece, position, what); });
  };
  const Stretch owned = ownedBy(group_.rank(), plan_);
  const Samples input = Samples::of(group_.rank(), plan_.type, seed_);
  if (plan_.kind == Kind::AllGather) {
    for (int rank = 0; rank < group_.ranks(); ++rank) {
      expectInParts(Samples::of(rank, plan_.type, seed_), ownedBy(rank, plan_), "the result");
    }
    expect(input, bytesOf(call_.own), owned.start, "the input");
  } else {
    const Samples result = Samples::reduced(group_.ranks(), plan_.type, plan_.operation, seed_);
    expect(result, bytesOf(call_.own), owned.start, "the result");
    expectInParts(input, {0, plan_.inPlace ? owned.start : owned.end}, "the input");
    expectInParts(input, {owned.end, plan_.bytes}, "the input");
  }

  // The memory is the caller's again, so a plugin that still needed it would now spread poison.
  fill(bytesOf(call_.own), kPoison);
  for (const Slice& part : call_.parts) fill(bytesOf(part), kPoison);
  CHECK(holdsOnly(buffer_.bytes(), kPoison));
}

void Collective::abandon() {
  deregister();
  buffer_.revoke();
  request_ = nullptr;
}

void Collective::deregister() {
  if (registration_ != nullptr) CHECK_OK(group_.plugin().deregMr(group_.comm(), registration_));
  registration_ = nullptr;
}

Batch::Batch(Group& group, const Plans& plans) : order_(static_cast<uint64_t>(group.rank())) {
  for (const Plan& plan : plans) collectives_.emplace_back(group, plan);
  for (Collective& collective : collectives_) collective.start();
}

Result Batch::wait(Place place) {
  Random random(order_);
  std::vector<Collective*> left;
  for (Collective& collective : collectives_) left.push_back(&collective);
  for (; !left.empty(); left.pop_back()) {
    std::swap(left[random.below(left.size())], left.back());
    if (const Result result = left.back()->wait(place); result != Result::Success) return result;
  }
  return Result::Success;
}

void Batch::abandon() {
  for (Collective& collective : collectives_) collective.abandon();
}

Result stream(Group& group, const Plans& plans, const std::function<void(size_t)>& started, Place place) {
  constexpr size_t kInFlight = 8;
  std::list<Collective> open;
  for (size_t next = 0; next < plans.size() || !open.empty(); open.pop_front()) {
    for (; next < plans.size() && open.size() < kInFlight; ++next) {
      open.emplace_back(group, plans[next]).start();
      if (started) started(next);
    }
    if (const Result result = open.front().wait(place); result != Result::Success) return result;
  }
  return Result::Success;
}

void exercise(Group& group, Place place) {
  const Result result = stream(group, randomPlans(group, 8, 400 * kKiB, group.nextSeed()), {}, place);
  checkEqual(result, Result::Success, "the result of some collectives", place);
}

}  // namespace weft::functional
