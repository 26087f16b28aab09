#include "gpudirect/flusher.h"

#include <algorithm>

#include "base/try.h"

namespace weft::gpudirect {
namespace {

using Lock = link::ProgressEngine::Lock;

// Null unless it has registered bytes on a GPU.
const fabric::MrHandle* gpuMrOf(const ReceiveBuffer& buffer) {
  const auto* mr = static_cast<const fabric::MrHandle*>(buffer.registration);
  return mr != nullptr && mr->isOnGpu() && mr->memory().bytes > 0 ? mr : nullptr;
}

}  // namespace

void FlushRead::onDone(size_t /*byNic*/) {
  count.flushed = std::max(count.flushed, covers);
  flush.flusher.readPool_.destroy(*this);
}

void FlushRead::onFailed(const base::SharedFault& fault) {
  Flush& failed = flush;
  failed.flusher.readPool_.destroy(*this);
  failed.fault = fault;
  failed.cancel();
}

Status Flush::test(bool& done, int* /*sizes*/) {
  const Lock lock(flusher.engine_.mutex());
  if (!reads.empty()) flusher.engine_.poll();
  flusher.tryDriverInstead(*this);
  done = reads.empty() && !fault;
  if (fault) return fault->report();
  if (done) flusher.flushPool_.destroy(*this);
  return Status::Ok;
}

void Flush::cancel() {
  while (FlushRead* read = reads.front()) flusher.cancel(*read);
}

Status Flusher::flush(Owner owner, std::span<const ReceiveBuffer> buffers, Request*& request) {
  request = nullptr;
  for (const ReceiveBuffer& buffer : buffers) {
    fabric::MrHandle* mr = nullptr;
    WEFT_TRY(engine_.mrCache().resolve(buffer.registration, mr));
  }
  if (std::none_of(buffers.begin(), buffers.end(), gpuMrOf)) return Status::Ok;

  const fabric::GpuDirect& direct = engine_.setup().gpuDirect;
  if (direct.flushing == fabric::Flushing::ByReading) return startReads(owner, buffers, request);
  if (direct.flushing == fabric::Flushing::Never) return Status::Ok;
  const Result<void> flushed = direct.gpus->flushWrites();
  return flushed ? Status::Ok : base::report(flushed.error());
}

Status Flusher::startReads(Owner owner, std::span<const ReceiveBuffer> buffers, Request*& request) {
  const Lock lock(engine_.mutex());
  link::PacketPool& staging = localRdma_.staging();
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

  auto& writes = gpus_.at(memory.gpu).writes;
  for (size_t nic = 0; nic < engine_.nics().size(); ++nic) {
    if (writes[nic].flushed == writes[nic].written) continue;
    FlushRead& read = readPool_.make(flush, mr, writes[nic]);
    read.local = sink_->buffer();
    read.remoteRegion = &mr.region(0);
    read.remoteAddress = mr.remoteAddressOf(engine_.traits(), memory.data);
    read.nic = nic;
    read.discardsBytes = true;
    flush.reads.pushBack(read);
    localRdma_.start(read);
  }
}

// The driver flushes the GPU of the calling thread, so this is done in the caller's test, not in a poll.
void Flusher::tryDriverInstead(Flush& flush) {
  const auto isHeldUp = [&](const FlushRead& read) { return localRdma_.isHeldUp(read); };
  if (flush.reads.find(isHeldUp) == nullptr) return;
  fabric::Gpus& gpus = *engine_.setup().gpuDirect.gpus;
  if (!gpus.canFlush() || !gpus.flushWrites()) return;
  // Cancelling a read closes its endpoint, so those on healthy NICs are left to finish.
  while (FlushRead* read = flush.reads.find(isHeldUp)) {
    read->count.flushed = std::max(read->count.flushed, read->covers);
    cancel(*read);
  }
}

void Flusher::cancel(FlushRead& read) {
  localRdma_.cancel(read);
  readPool_.destroy(read);
}

void Flusher::noteWrites(const fabric::MrHandle& mr, fabric::NicSet nics) {
  auto& writes = gpus_.at(mr.memory().gpu).writes;
  for (size_t nic = 0; nic < writes.size(); ++nic) {
    if ((nics & fabric::nicBit(nic)) != 0) ++writes[nic].written;
  }
}

void Flusher::onRegistered(const fabric::MrHandle& mr) { ++gpus_[mr.memory().gpu].registrations; }

void Flusher::onDeregistered(const fabric::MrHandle& mr, const base::SharedFault& fault) {
  for (Flush& flush : flushes_) {
    if (flush.reads.find([&](const FlushRead& read) { return &read.mr == &mr; }) == nullptr) continue;
    flush.fault = fault;
    flush.cancel();
  }
  if (--gpus_.at(mr.memory().gpu).registrations == 0) gpus_.erase(mr.memory().gpu);
}

void Flusher::dropFlushesOf(Owner owner) {
  while (Flush* flush = flushes_.find([&](const Flush& candidate) { return candidate.owner == owner; })) {
    flush->cancel();
    flushPool_.destroy(*flush);
  }
}

}  // namespace weft::gpudirect
