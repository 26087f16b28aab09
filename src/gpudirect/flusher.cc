#include "gpudirect/flusher.h"

#include <algorithm>

#include "p2p/device_comms.h"

namespace weft::p2p {
namespace {

// Null unless it has registered bytes on a GPU.
const fabric::MrHandle* gpuMrOf(const ReceiveBuffer& buffer) {
  const auto* mr = static_cast<const fabric::MrHandle*>(buffer.registration);
  return mr != nullptr && mr->isOnGpu() && mr->memory().bytes > 0 ? mr : nullptr;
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
  const Lock lock(flusher.device_.mutex);
  if (!reads.empty()) flusher.device_.poll();
  flusher.tryDriverInstead(*this);
  done = reads.empty() && !fault;
  if (fault) return fault->report();
  if (done) flusher.flushPool_.destroy(*this);
  return Status::Ok;
}

void Flush::cancel() {
  while (FlushRead* read = reads.front()) {
    flusher.device_.localRdma.cancel(*read);
    flusher.readPool_.destroy(*read);
  }
}

Status Flusher::flush(Owner owner, std::span<const ReceiveBuffer> buffers, Request*& request) {
  request = nullptr;
  for (const ReceiveBuffer& buffer : buffers) {
    if (fabric::MrHandle* mr = nullptr; !device_.resolve(buffer.registration, mr)) {
      return reportForeignRegistration();
    }
  }
  if (std::none_of(buffers.begin(), buffers.end(), gpuMrOf)) return Status::Ok;

  const fabric::GpuDirect& direct = device_.engine.device().setup.gpuDirect;
  if (direct.flushing == fabric::Flushing::ByReading) return startReads(owner, buffers, request);
  if (direct.flushing == fabric::Flushing::Never) return Status::Ok;
  const Result<void> flushed = direct.gpus->flushWrites();
  return flushed ? Status::Ok : base::report(flushed.error());
}

Status Flusher::startReads(Owner owner, std::span<const ReceiveBuffer> buffers, Request*& request) {
  const Lock lock(device_.mutex);
  link::PacketPool& staging = device_.localRdma.staging();
  if (sink_ == nullptr) sink_ = staging.take(1);
  if (sink_ == nullptr) return base::report(staging.shortage());

  Flush& flush = flushPool_.make(*this, owner);
  flushes_.pushBack(flush);
  for (const ReceiveBuffer& buffer : buffers) {
    if (const fabric::MrHandle* mr = gpuMrOf(buffer)) readOnEachNicThatWrote(flush, *mr);
  }
  if (flush.reads.empty()) {
    flushPool_.destroy(flush);
  } else {
    request = &flush;
  }
  return Status::Ok;
}

void Flusher::readOnEachNicThatWrote(Flush& flush, const fabric::MrHandle& mr) {
  const Memory& memory = mr.memory();
  const auto onSameGpu = [&](const FlushRead& read) { return read.mr.memory().gpu == memory.gpu; };
  if (flush.reads.find(onSameGpu) != nullptr) return;

  const link::Device& device = device_.engine.device();
  auto& tallies = gpus_.at(memory.gpu).tallies;
  for (size_t nic = 0; nic < device.nics.size(); ++nic) {
    if (tallies[nic].flushed == tallies[nic].written) continue;
    FlushRead& read = readPool_.make(flush, mr, tallies[nic]);
    read.near = sink_->buffer();
    read.far = &mr.region(0);
    read.farAddress = fabric::remoteAddress(device.traits, memory.data, mr.offsetOf(memory.data));
    read.nic = nic;
    flush.reads.pushBack(read);
    device_.localRdma.start(read);
  }
}

// The driver flushes the GPU of the calling thread, so this is done in the caller's test, not in a poll.
void Flusher::tryDriverInstead(Flush& flush) {
  const auto isHeldUp = [&](const FlushRead& read) { return device_.localRdma.isFaulty(*read.nic); };
  if (flush.reads.find(isHeldUp) == nullptr) return;
  fabric::Gpus& gpus = *device_.engine.device().setup.gpuDirect.gpus;
  if (!gpus.canFlush() || !gpus.flushWrites()) return;
  for (const FlushRead& read : flush.reads) read.tally.flushed = std::max(read.tally.flushed, read.covers);
  flush.cancel();
}

void Flusher::noteWrites(const fabric::MrHandle& mr, fabric::NicSet nics) {
  auto& tallies = gpus_.at(mr.memory().gpu).tallies;
  for (size_t nic = 0; nic < tallies.size(); ++nic) {
    if ((nics & fabric::nicBit(nic)) != 0) ++tallies[nic].written;
  }
}

void Flusher::onRegistered(const fabric::MrHandle& mr) { ++gpus_[mr.memory().gpu].registrations; }

void Flusher::onDeregistered(const fabric::MrHandle& mr, const SharedFault& fault) {
  for (Flush& flush : flushes_) {
    if (flush.reads.find([&](const FlushRead& read) { return &read.mr == &mr; }) == nullptr) continue;
    flush.fault = fault;
    flush.cancel();
  }
  if (--gpus_.at(mr.memory().gpu).registrations == 0) gpus_.erase(mr.memory().gpu);
}

void Flusher::dropThoseOf(Owner owner) {
  while (Flush* flush = flushes_.find([&](const Flush& candidate) { return candidate.owner == owner; })) {
    flush->cancel();
    flushPool_.destroy(*flush);
  }
}

}  // namespace weft::p2p
