#include "match/flusher.h"

#include <algorithm>

#include "match/context.h"

namespace weft::match {
namespace {

// Null unless it has registered bytes on a GPU.
const fabric::Binding* gpuBindingOf(const ReceiveBuffer& buffer) {
  const auto* binding = static_cast<const fabric::Binding*>(buffer.registration);
  return binding != nullptr && binding->isOnGpu() && binding->memory().bytes > 0 ? binding : nullptr;
}

}  // namespace

void FlushRead::onDone(size_t /*byNic*/) {
  tally.flushed = std::max(tally.flushed, covers);
  flush.flusher.readPool_.destroy(*this);
}

void FlushRead::onFailed(const SharedFault& fault) {
  Flush& failed = flush;
  failed.flusher.readPool_.destroy(*this);
  failed.fault = fault;
  failed.cancel();
}

Status Flush::test(bool& done, int* /*sizes*/) {
  const Lock lock(flusher.context_.mutex);
  if (!reads.empty()) flusher.context_.poll();
  flusher.tryDriverInstead(*this);
  done = reads.empty() && !fault;
  if (fault) return fault->report();
  if (done) flusher.flushPool_.destroy(*this);
  return Status::Ok;
}

void Flush::cancel() {
  while (FlushRead* read = reads.front()) {
    flusher.context_.loopback.cancel(*read);
    flusher.readPool_.destroy(*read);
  }
}

Status Flusher::flush(Owner owner, std::span<const ReceiveBuffer> buffers, Request*& request) {
  request = nullptr;
  for (const ReceiveBuffer& buffer : buffers) {
    if (fabric::Binding* binding = nullptr; !context_.resolve(buffer.registration, binding)) {
      return reportForeignRegistration();
    }
  }
  if (std::none_of(buffers.begin(), buffers.end(), gpuBindingOf)) return Status::Ok;

  const fabric::GpuDirect& direct = context_.hub.device().setup.gpuDirect;
  if (direct.flushing == fabric::Flushing::ByReading) return startReads(owner, buffers, request);
  if (direct.flushing == fabric::Flushing::Never) return Status::Ok;
  const Result<void> flushed = direct.gpus->flushWrites();
  return flushed ? Status::Ok : base::report(flushed.error());
}

Status Flusher::startReads(Owner owner, std::span<const ReceiveBuffer> buffers, Request*& request) {
  const Lock lock(context_.mutex);
  link::PacketPool& staging = context_.loopback.staging();
  if (sink_ == nullptr) sink_ = staging.take(1);
  if (sink_ == nullptr) return base::report(staging.shortage());

  Flush& flush = flushPool_.make(*this, owner);
  flushes_.pushBack(flush);
  for (const ReceiveBuffer& buffer : buffers) {
    if (const fabric::Binding* binding = gpuBindingOf(buffer)) readOnEachNicThatWrote(flush, *binding);
  }
  if (flush.reads.empty()) {
    flushPool_.destroy(flush);
  } else {
    request = &flush;
  }
  return Status::Ok;
}

void Flusher::readOnEachNicThatWrote(Flush& flush, const fabric::Binding& binding) {
  const Memory& memory = binding.memory();
  const auto onSameGpu = [&](const FlushRead& read) { return read.binding.memory().gpu == memory.gpu; };
  if (flush.reads.find(onSameGpu) != nullptr) return;

  const link::Device& device = context_.hub.device();
  auto& tallies = gpus_.at(memory.gpu).tallies;
  for (size_t nic = 0; nic < device.nics.size(); ++nic) {
    if (tallies[nic].flushed == tallies[nic].written) continue;
    FlushRead& read = readPool_.make(flush, binding, tallies[nic]);
    read.near = sink_->buffer();
    read.far = &binding.region(0);
    read.farAddress = fabric::remoteAddress(device.traits, memory.data, binding.offsetOf(memory.data));
    read.nic = nic;
    flush.reads.pushBack(read);
    context_.loopback.start(read);
  }
}

// The driver flushes the GPU of the calling thread, so this is done in the caller's test, not in a poll.
void Flusher::tryDriverInstead(Flush& flush) {
  const auto isHeldUp = [&](const FlushRead& read) { return context_.loopback.isFaulty(*read.nic); };
  if (flush.reads.find(isHeldUp) == nullptr) return;
  fabric::Gpus& gpus = *context_.hub.device().setup.gpuDirect.gpus;
  if (!gpus.canFlush() || !gpus.flushWrites()) return;
  for (const FlushRead& read : flush.reads) read.tally.flushed = std::max(read.tally.flushed, read.covers);
  flush.cancel();
}

void Flusher::noteWrites(const fabric::Binding& binding, fabric::NicSet nics) {
  auto& tallies = gpus_.at(binding.memory().gpu).tallies;
  for (size_t nic = 0; nic < tallies.size(); ++nic) {
    if ((nics & fabric::nicBit(nic)) != 0) ++tallies[nic].written;
  }
}

void Flusher::onRegistered(const fabric::Binding& binding) { ++gpus_[binding.memory().gpu].registrations; }

void Flusher::onDeregistered(const fabric::Binding& binding, const SharedFault& fault) {
  for (Flush& flush : flushes_) {
    if (flush.reads.find([&](const FlushRead& read) { return &read.binding == &binding; }) == nullptr) continue;
    flush.fault = fault;
    flush.cancel();
  }
  if (--gpus_.at(binding.memory().gpu).registrations == 0) gpus_.erase(binding.memory().gpu);
}

void Flusher::dropThoseOf(Owner owner) {
  while (Flush* flush = flushes_.find([&](const Flush& candidate) { return candidate.owner == owner; })) {
    flush->cancel();
    flushPool_.destroy(*flush);
  }
}

}  // namespace weft::match
