#include "sim/domain.h"

#include <algorithm>

#include "sim/allocations.h"
#include "sim/endpoint.h"
#include "sim/wire.h"

namespace weft::sim {

Region::Region(Domain& domain, const Memory& memory, fabric::Access access, std::vector<uint64_t> keys)
    : domain_(domain), memory_(memory), access_(access), keys_(std::move(keys)) {
  domain_.regions_.insert(this);
  for (size_t nic = 0; nic < keys_.size(); ++nic) {
    const bool unique = domain_.byKeyAndNic_.emplace(std::pair(keys_[nic], nic), this).second;
    domain_.world_.check(unique, "key {} was registered twice", keys_[nic]);
    domain_.keysEverUsed_.insert(keys_[nic]);
  }
}

Region::~Region() {
  const Running running(Running::Code::Simulator);
  domain_.holds({memory_.data, memory_.bytes}, true);
  domain_.regions_.erase(this);
  for (size_t nic = 0; nic < keys_.size(); ++nic) domain_.byKeyAndNic_.erase({keys_[nic], nic});
}

Result<bool> Region::isReady() const {
  const Running running(Running::Code::Simulator);
  if (domain_.world_.now() < readyAt_) {
    domain_.world_.mark(Mark::RegionAwaited);
    return false;
  }
  if (refusal_) return failure(*refusal_);
  return true;
}

bool Region::takesWritesYet() const { return domain_.world_.now() >= readyAt_ && !refusal_; }

bool Region::covers(std::span<const std::byte> bytes) const {
  return bytes.data() >= memory_.data && bytes.data() + bytes.size() <= memory_.data + memory_.bytes;
}

std::byte* Region::resolve(uint64_t address, size_t bytes) const {
  return access_ == fabric::Access::RemoteWrite ? find(address, bytes) : nullptr;
}

const std::byte* Region::resolveRead(uint64_t address, size_t bytes) const {
  return access_ == fabric::Access::RemoteRead || memory_.kind == MemoryKind::Gpu ? find(address, bytes) : nullptr;
}

std::byte* Region::find(uint64_t address, size_t bytes) const {
  const uint64_t offset = address - (domain_.traits().virtualAddresses ? reinterpret_cast<uintptr_t>(memory_.data) : 0);
  const bool inside = offset <= memory_.bytes && bytes <= memory_.bytes - offset;
  return inside ? domain_.gpus_.resolve(memory_.data + offset) : nullptr;
}

Domain::Domain(Wire& wire, size_t host, Arena& arena, Gpus& gpus, RefusalLog& refusals, bool isWorker)
    : wire_(wire),
      world_(wire.world()),
      host_(host),
      arena_(arena),
      gpus_(gpus),
      refusals_(refusals),
      isWorker_(isWorker) {
  for (const Link* link : wire.network().fabricLinks(host)) nics_.push_back(link->nic);
}

const fabric::Traits& Domain::traits() const { return wire_.traits(); }

Error Domain::refuse(Mark mark, std::string_view what, bool ofCallersMemory) {
  world_.mark(mark);
  world_.record("h{} is refused an endpoint or a registration", host_);
  return {Status::SystemError, refusals_.add(what, ofCallersMemory)};
}

Result<std::unique_ptr<fabric::Endpoint>> Domain::openEndpoint(size_t nic, std::span<const fabric::Address> retired) {
  const Running running(Running::Code::Simulator);
  if (!world_.check(nic < nics_.size(), "an endpoint was opened on NIC {} of {}", nic, nics_.size()) ||
      world_.random().chance(wire_.hazards().refusedEndpoint)) {
    return failure(refuse(Mark::EndpointRefused, "an endpoint", false));
  }
  return std::make_unique<Endpoint>(wire_, wire_.open(*this, *wire_.network().fabricLinks(host_)[nic], retired));
}

std::vector<uint64_t> Domain::keysFor(uint64_t requested) {
  const uint64_t largest = ~uint64_t{0} >> (64 - 8 * traits().keyBytes);
  std::vector<uint64_t> keys(nics_.size(), requested);
  if (!traits().providerPicksKeys) {
    world_.check(requested <= largest, "key {} is wider than {} bytes", requested, traits().keyBytes);
    return keys;
  }
  for (size_t nic = 0; nic < keys.size(); ++nic) {
    do {
      keys[nic] = world_.random().next() & largest;
    } while (regionWith(keys[nic], nic) != nullptr);
  }
  return keys;
}

Result<std::unique_ptr<fabric::Region>> Domain::registerMemory(const Memory& memory, fabric::Access access,
                                                               uint64_t key) {
  const Running running(Running::Code::Simulator);
  const bool onGpu = memory.kind == MemoryKind::Gpu;
  world_.check(Gpus::holderOf(memory.data) == (onGpu ? std::optional(memory.gpu) : std::nullopt),
               "memory was registered as being where it is not");
  if (world_.random().chance(wire_.hazards().refusedRegistration)) {
    return failure(refuse(Mark::RegistrationRefused, "a registration", isCallersMemory(memory)));
  }
  return std::make_unique<Region>(*this, memory, access, keysFor(key));
}

// A refusal fails the peer, so it is rare, or few runs on tcp would get far.
Result<std::unique_ptr<fabric::Region>> Domain::registerSoon(const Memory& memory, uint64_t key) {
  const Running running(Running::Code::Simulator);
  auto region = std::make_unique<Region>(*this, memory, fabric::Access::RemoteWrite, keysFor(key));
  if (world_.random().chance(wire_.hazards().refusedRegistration / 50)) {
    region->refusal_ = refuse(Mark::RegistrationRefused, "a registration", false);
    if (!isWorker_) return failure(*region->refusal_);
  }
  if (isWorker_ && world_.random().chance(0.5))
    region->readyAt_ = world_.now() + world_.random().upTo(wire_.quirks().workersLagBy);
  return region;
}

size_t Domain::poll(std::span<fabric::Completion> completions) {
  if (queue_.empty() && awaitingPoll_.empty()) return 0;
  const Running running(Running::Code::Simulator);
  const size_t queuedBefore = queue_.size();
  progress();
  const size_t available =
      world_.random().chance(wire_.hazards().shortPoll) ? shuffleAndWithhold(queuedBefore) : queue_.size();
  const size_t count = std::min(available, completions.size());
  for (fabric::Completion& completion : completions.first(count)) {
    completion = queue_.front().completion;
    queue_.pop_front();
  }
  return count;
}

// What this very poll brought about may come in any order, and any of it may be left for the next.
size_t Domain::shuffleAndWithhold(size_t queuedBefore) {
  for (size_t i = queuedBefore; i < queue_.size(); ++i) {
    std::swap(queue_[i], queue_[world_.random().between(i, queue_.size() - 1)]);
  }
  return world_.random().between(queuedBefore, queue_.size());
}

void Domain::complete(const fabric::Completion& completion, size_t endpointId) {
  const Time lag = wire_.quirks().workersLagBy;
  if (const size_t most = traits().maxUnreadWrites; most != 0 && completion.operation == nullptr) {
    const auto isUnread = [&](const Queued& it) {
      return it.endpointId == endpointId && it.completion.operation == nullptr;
    };
    world_.check(static_cast<size_t>(std::ranges::count_if(queue_, isUnread)) < most, "the queue of e{} overruns",
                 endpointId);
  }
  if (completion.operation != nullptr || !isWorker_) return queue_.push_back({completion, endpointId});
  if (lagging_.empty() && lag > 0s) world_.after(world_.random().upTo(lag), [this] { queueImmediates(); });
  lagging_.push_back({completion, endpointId});
  if (lag == 0s) queueImmediates();
}

void Domain::queueImmediates() {
  for (Queued& queued : lagging_) check(queued.completion);
  queue_.insert(queue_.end(), lagging_.begin(), lagging_.end());
  lagging_.clear();
}

void Domain::catchUp() {
  const Running running(Running::Code::Simulator);
  queueImmediates();
}

// Time stands still for a caller who waits in a loop, so then the endpoints close after some rounds.
bool Domain::holds(std::span<const std::byte> bytes) const {
  constexpr size_t kRoundsOfAWait = 16;
  const Running running(Running::Code::Simulator);
  if (std::exchange(heldAt_, world_.now()) != world_.now()) timesHeldThen_ = 0;
  const bool isHeld = holds(bytes, timesHeldThen_ >= kRoundsOfAWait);
  timesHeldThen_ += isHeld ? 1 : 0;
  return isHeld;
}

bool Domain::holds(std::span<const std::byte> bytes, bool release) const {
  return wire_.holds(*this, {gpus_.resolve(const_cast<std::byte*>(bytes.data())), bytes.size()}, release);
}

void Domain::check(fabric::Completion& completion) {
  if (locator_ == nullptr || world_.random().chance(wire_.hazards().uncheckedWrite)) return;
  const std::span<const std::byte> bytes = locator_->locate(completion.value);
  if (bytes.empty()) return;
  world_.record("a worker of h{} works out the checksum of {} bytes", host_, bytes.size());
  if (!arena_.checkChecksummed(bytes) ||
      !world_.check(isSafeToTouch(bytes),
                    "late read: a checksum of the transport's own buffer, after its registration ended")) {
    return;
  }
  const uint32_t arrivedAs = completion.value;
  completion.isChecked = locator_->check(completion);
  if (completion.value != arrivedAs) world_.mark(Mark::UnpackedByAWorker);
}

fabric::Supply Domain::endpointSupply() {
  const size_t open = wire_.openEndpoints(host_);
  if (open < wire_.quirks().endpointsToSpare) return fabric::Supply::Plenty;
  return open < wire_.quirks().endpointsAtMost ? fabric::Supply::Low : fabric::Supply::Critical;
}

fabric::NicSet Domain::nicsWithoutCarrier() {
  fabric::NicSet nics = 0;
  for (const Link* link : wire_.network().fabricLinks(host_)) {
    if (link->carrierLosses > 0) nics |= fabric::nicBit(link->index);
  }
  return nics;
}

void Domain::loseSomeImmediates(size_t endpointId) {
  queueImmediates();
  if (world_.random().chance(0.3)) return;
  std::erase_if(queue_, [&](const Queued& queued) {
    const bool lost =
        queued.endpointId == endpointId && queued.completion.operation == nullptr && world_.random().chance(0.7);
    if (lost) world_.mark(Mark::ImmediateLost);
    return lost;
  });
}

void Domain::whenProgressed(Action action) {
  awaitingPoll_.push_back(std::move(action));
  if (!wire_.quirks().movesOnlyWhenPolled) progress();
}

void Domain::progress() {
  for (const Action& action : std::exchange(awaitingPoll_, {})) action();
}

fabric::Buffer Domain::checkBuffer(const fabric::Buffer& buffer) {
  if (buffer.region == nullptr) {
    const bool needsRegion = traits().needsLocalRegion || Gpus::holderOf(buffer.data);
    world_.check(!needsRegion || buffer.bytes == 0, "a buffer was posted without its region");
  } else if (world_.check(regions_.contains(buffer.region), "a buffer's region is gone, or of another domain")) {
    world_.check(buffer.bytes == 0 || static_cast<const Region*>(buffer.region)->covers({buffer.data, buffer.bytes}),
                 "a buffer lies outside its region");
  }
  return {gpus_.resolve(buffer.data), buffer.bytes, buffer.region};
}

const Region* Domain::regionWith(uint64_t key, size_t nic) const {
  const auto found = byKeyAndNic_.find({key, nic});
  return found == byKeyAndNic_.end() ? nullptr : found->second;
}

bool Domain::isCallersMemory(const Memory& memory) const {
  const Memory arena = arena_.all();
  return memory.kind == MemoryKind::Gpu ||
         (memory.data < arena.data + arena.bytes && arena.data < memory.data + memory.bytes);
}

bool Domain::isSafeToTouch(std::span<const std::byte> bytes) const {
  return arena_.contains(bytes.data()) ||
         std::any_of(regions_.begin(), regions_.end(),
                     [&](const fabric::Region* region) { return static_cast<const Region*>(region)->covers(bytes); });
}

size_t Domain::userRegions() const {
  return static_cast<size_t>(std::count_if(regions_.begin(), regions_.end(), [&](const fabric::Region* region) {
    return isCallersMemory(static_cast<const Region*>(region)->memory());
  }));
}

}  // namespace weft::sim
