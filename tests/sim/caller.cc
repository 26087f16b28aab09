#include "sim/caller.h"

#include <algorithm>
#include <array>

namespace weft::sim {
namespace {

using Registers = CallerPlan::Registers;
using Ending = CallerPlan::Ending;

constexpr Time kLongestWait = 4ms;
constexpr Time kLongestPause = 4s;  // longer than the shortest peer timeout

}  // namespace

Caller::Caller(Cluster& cluster, FaultInjector& faultInjector, Flow& flow, const CallerPlan& plan, Time healsAt)
    : world_(cluster.world),
      faultInjector_(faultInjector),
      flow_(flow),
      plan_(plan),
      host_(cluster.hosts[plan.host]),
      errorCheck_(cluster, faultInjector, flow, plan),
      wire_(cluster.wire),
      healsAt_(healsAt),
      registrations_(plan.registers == Registers::EachBuffer ? flow.messages.size() : 1 + Gpus::kCount) {
  world_.after(plan.start, [this] { tick(); });
  if (!plan.waitsForLanding) return;
  world_.after(plan.quitsAt, [this] {
    wire_.triggerOnLanding(plan_.host, [this] {
      if (!over() && host_.running()) end(plan_.ending == Ending::Abort);
    });
  });
}

void Caller::tick() {
  if (over()) return;
  const bool moved = host_.running() && step();
  if (moved) {
    ++steps_;
    lastStep_ = world_.now();
  }
  world_.after(nextWait(moved), [this] { tick(); });
}

Time Caller::nextWait(bool moved) {
  Random& random = world_.random();
  wait_ = moved ? random.spread(200ns, 20us) : std::min(2 * wait_, kLongestWait);
  if (!moved || !random.chance(wire_.hazards().callerPause)) return wait_;
  return random.chance(0.1) ? kLongestPause : random.spread(1ms, 1s);
}

bool Caller::step() {
  const bool quits = finished_ >= plan_.quitsAfter || world_.now() >= plan_.quitsAt;
  if (plan_.ending != Ending::Finish && !plan_.waitsForLanding && quits) {
    end(plan_.ending == Ending::Abort);
    return true;
  }
  if (comm_ == nullptr) return establish();

  bool moved = false;
  for (size_t burst = world_.random().spread(1, 64); burst > 0 && error_ == Status::Ok; --burst) {
    if ((world_.now() < nextPost_ && world_.now() < healsAt_) || !postNext()) break;
    if (world_.random().chance(0.5)) nextPost_ = world_.now() + world_.random().upTo(plan_.pace);
    moved = true;
  }
  moved = testOne() || moved;

  // After an error NCCL aborts sooner or later. If the peer has failed, the other open requests must end meanwhile.
  // After an oversize message they need not, since the other end may be waiting for posts that we no longer make.
  const bool givesUp = error_ != Status::Ok && (flow_.hasOversize || open_.empty() || world_.random().chance(0.001));
  if (givesUp || (open_.empty() && postedAll())) end(true);
  return moved || left_;
}

Registration*& Caller::registrationOf(const Message& message) {
  const auto index = static_cast<size_t>(&message - flow_.messages.data());
  const auto place = static_cast<size_t>(1 + blockOf(message).gpu.value_or(-1));
  return registrations_[plan_.registers == Registers::EachBuffer ? index : place];
}

std::byte* Caller::addressOf(const Message& message) const {
  return host_.gpus().addressOf(blockOf(message).bytes.data(), blockOf(message).gpu);
}

Memory Caller::memoryFor(const Message& message) {
  if (plan_.registers == Registers::AllHostMemory) return host_.arena().all();
  if (plan_.registers == Registers::Nothing) return {};
  const bool each = plan_.registers == Registers::EachBuffer;
  const std::span<std::byte> first = blockOf(each ? message : flow_.messages.front()).bytes;
  const std::span<std::byte> last = blockOf(each ? message : flow_.messages.back()).bytes;
  return {first.data(), static_cast<size_t>(last.data() + last.size() - first.data())};
}

std::optional<Registration*> Caller::prepare(const Message& message) {
  Registration*& registration = registrationOf(message);
  if (Memory memory = memoryFor(message); registration == nullptr && memory.bytes > 0) {
    if (const std::optional<int> gpu = blockOf(message).gpu) {
      memory = {host_.gpus().addressOf(memory.data, gpu), memory.bytes, MemoryKind::Gpu};
      // GPU memory of just this size would be taken for NCCL's LL buffer, which some providers must refuse.
      if (memory.bytes == 8 * host_.plan().eagerBytes) ++memory.bytes;
    }
    const size_t refusals = host_.refusals();
    if (host_.call([&] { return comm_->registerMemory(memory, registration); }) != Status::Ok) {
      const std::span<const std::string> logged = host_.warningsOfLastCall();
      if (world_.check(host_.refusals() > refusals, "a registration failed for no reason")) {
        world_.check(!logged.empty() && logged.back().find(host_.refusalLog().latest()) != std::string::npos,
                     "a registration failed at h{} without a warning of its own", plan_.host);
      }
      registration = nullptr;
      return std::nullopt;
    }
  }
  Block& block = blockOf(message);
  const size_t eagerBytes = host_.plan().eagerBytes;
  block.small = block.message.size() <= eagerBytes && !message.source->gpu && !message.target->gpu;
  block.smallToGpu = block.message.size() <= eagerBytes && !message.source->gpu && message.target->gpu;
  block.likeLl = block.small && block.bytes.size() <= eagerBytes && memoryFor(message).bytes <= 8 * eagerBytes;
  if (plan_.pollsHostBuffers && !block.gpu) block.likeLl = true;
  block.mayBePolled = block.likeLl || memoryFor(message).bytes <= 8 * eagerBytes;
  host_.arena().post(block);
  return registration;
}

bool Caller::track(Status status, Request* request, std::span<Message> messages) {
  if (status != Status::Ok) {
    noteFailedRequest(status, messages, false);
  } else if (request != nullptr) {
    open_.push_back({request, messages});
  }
  return status == Status::Ok && request != nullptr;
}

// Takes requests in any order, until one has ended.
bool Caller::testOne() {
  for (size_t tries = std::min<size_t>(open_.size(), 3); tries > 0; --tries) {
    const size_t index = tries == 1 ? 0 : world_.random().below(open_.size());
    const Open open = open_[index];
    std::array<int, kMaxGroup> sizes{};
    sizes.fill(-1);
    bool done = false;
    const Status status = host_.call([&] { return open.request->test(done, sizes.data()); });
    if (status == Status::Ok && !done) continue;
    open_.erase(open_.begin() + static_cast<ptrdiff_t>(index));
    status == Status::Ok ? finish(open, sizes) : fail(open, status);
    return true;
  }
  return false;
}

void Caller::finish(const Open& open, std::span<const int> sizes) {
  world_.record("h{} finishes m{}", plan_.host, open.messages[0].name);
  for (size_t i = 0; i < sizes.size(); ++i) {
    const int expected = i < open.messages.size() && !open.flushes ? static_cast<int>(open.messages[i].plan.bytes) : -1;
    world_.check(sizes[i] == expected, "m{} reported size {} for {}", open.messages[0].name + i, sizes[i], expected);
  }
  if (open.flushes) return conclude(open.messages);
  verify(open.messages);
  retire(open.messages, Block::State::Finished);
  Request* request = nullptr;
  if (const Status status = flush(open.messages, request); status != Status::Ok) {
    noteFailedRequest(status, open.messages, true);
  } else if (request != nullptr) {
    open_.push_back({request, open.messages, true});
  } else {
    conclude(open.messages);
  }
}

void Caller::conclude(std::span<Message> messages) {
  for (const Message& message : messages) host_.gpus().checkVisible(blockOf(message));
  if (finished_++ > 0) longestStall_ = std::max(longestStall_, world_.now() - lastProgress_);
  lastProgress_ = lastFinish_ = world_.now();
  if (plan_.registers != Registers::EachBuffer && plan_.registers != Registers::Nothing) return;
  for (const Message& message : messages) deregister(registrationOf(message));
  retire(messages, Block::State::Released);
}

void Caller::fail(const Open& open, Status status) {
  noteFailedRequest(status, open.messages, open.flushes);
  bool done = false;
  world_.check(host_.call([&] { return open.request->test(done, nullptr); }) == status,
               "the request for m{} did not repeat its error", open.messages[0].name);
}

void Caller::noteFailedRequest(Status status, std::span<Message> messages, bool flushes) {
  world_.record("h{} fails m{}", plan_.host, messages[0].name);
  const Call transfer = blockOf(messages[0]).receives ? Call::Receive : Call::Send;
  noteError(flushes ? Call::Flush : transfer, status, messages);
  retire(messages, Block::State::Released);
}

void Caller::noteError(Call call, Status status, std::span<const Message> messages) {
  if (error_ == Status::Ok) error_ = status;
  lastProgress_ = world_.now();
  errorCheck_.check({call, status, messages});
}

void Caller::retire(std::span<Message> messages, Block::State state) {
  for (const Message& message : messages) {
    Block& block = blockOf(message);
    if (block.state == Block::State::Unused || block.state == Block::State::Released) continue;
    host_.arena().retire(block, state);
    wire_.checkNoLateAccess(block, plan_.host);
  }
}

void Caller::deregister(Registration*& registration) {
  if (registration != nullptr) host_.call([&] { comm_->deregisterMemory(std::exchange(registration, nullptr)); });
}

void Caller::quit() {
  if (!left_) end(true);
}

void Caller::end(bool deregisters) {
  world_.record("h{} leaves flow {} with {} requests open", plan_.host, flow_.name, open_.size());
  left_ = true;
  if (!open_.empty()) world_.mark(Mark::AbortedInFlight);
  if (comm_ != nullptr && deregisters && plan_.registers != Registers::Nothing) {
    for (Registration*& registration : registrations_) deregister(registration);
    retire(flow_.messages, Block::State::Released);
    if (!open_.empty() && world_.random().chance(0.3)) checkDeregistrationEnded(open_.back());
  }
  leakedRegistration_ = std::any_of(registrations_.begin(), registrations_.end(), [](auto* held) { return held; });
  if (comm_ != nullptr) host_.call([&] { comm_->close(); });
  // Finished buffers are not released here: while they are registered, a write that was given up may still read them.
  for (Message& message : flow_.messages) {
    if (blockOf(message).state == Block::State::Posted) retire({&message, 1}, Block::State::Released);
  }
  leave();
}

void Caller::checkDeregistrationEnded(const Open& open) {
  const bool hasEmptyBuffer = std::any_of(open.messages.begin(), open.messages.end(),
                                          [&](const Message& message) { return blockOf(message).bytes.empty(); });
  bool done = false;
  const Status status = host_.call([&] { return open.request->test(done, nullptr); });
  world_.check(done || status != Status::Ok || hasEmptyBuffer, "m{} outlived its registration", open.messages[0].name);
}

std::string Caller::describe() const {
  if (comm_ == nullptr) return base::format("h{} waits for the comm of flow {}", plan_.host, flow_.name);
  if (open_.empty()) return base::format("h{} cannot post on flow {}", plan_.host, flow_.name);
  return base::format("h{} waits for m{}", plan_.host, open_.front().messages[0].name);
}

}  // namespace weft::sim
