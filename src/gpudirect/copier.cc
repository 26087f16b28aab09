#include "gpudirect/copier.h"

namespace weft::p2p {

Result<Landing*> GpuCopier::start(Incoming& receive, std::span<const std::byte> message) {
  link::Packet* staged = localRdma_.staging().copyOf(message);
  if (staged == nullptr) return failure(localRdma_.staging().shortage());
  Copy& copy = copies_.make(*this, receive, *staged);
  copy.immediate = ignoredImmediate_;
  if (ignoredImmediate_) {
    copy.near = staged->buffer();
    copy.far = &receive.mr->region(0);
    copy.farAddress = fabric::remoteAddress(localRdma_.traits(), receive.data, receive.mr->offsetOf(receive.data));
  } else {
    copy.near = receive.slice(0, message.size(), 0);
    copy.far = staged->region;
    copy.farAddress = fabric::remoteAddress(localRdma_.traits(), staged->data, staged->offset);
  }
  localRdma_.start(copy);
  return &copy;
}

void GpuCopier::Copy::cancel(Exposure /*exposure*/) {
  copier.localRdma_.cancel(*this);
  copier.copies_.destroy(*this);
}

void GpuCopier::Copy::onDone(size_t byNic) {
  receive.wroteThrough |= fabric::nicBit(byNic);
  receive.finish();
  copier.copies_.destroy(*this);
}

void GpuCopier::Copy::onFailed(const SharedFault& fault) {
  receive.fail(fault);
  copier.copies_.destroy(*this);
}

}  // namespace weft::p2p
