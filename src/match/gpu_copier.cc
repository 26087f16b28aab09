#include "match/gpu_copier.h"

namespace weft::match {

Result<Landing*> GpuCopier::start(Incoming& receive, std::span<const std::byte> message) {
  link::Packet* staged = loopback_.staging().copyOf(message);
  if (staged == nullptr) return failure(loopback_.staging().shortage());
  Copy& copy = copies_.make(*this, receive, *staged);
  copy.notice = blankNotice_;
  if (blankNotice_) {
    copy.near = staged->buffer();
    copy.far = &receive.binding->region(0);
    copy.farAddress = fabric::remoteAddress(loopback_.traits(), receive.data, receive.binding->offsetOf(receive.data));
  } else {
    copy.near = receive.slice(0, message.size(), 0);
    copy.far = staged->region;
    copy.farAddress = fabric::remoteAddress(loopback_.traits(), staged->data, staged->offset);
  }
  loopback_.start(copy);
  return &copy;
}

void GpuCopier::Copy::cancel(Exposure /*exposure*/) {
  copier.loopback_.cancel(*this);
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

}  // namespace weft::match
