#include "gpudirect/copier.h"

namespace weft::gpudirect {

Copier::~Copier() {
  while (LocalRdma::Op* copy = retired_.front()) copies_.destroy(static_cast<Copy&>(*copy));
}

Result<Copier::Copy*> Copier::start(std::span<const std::byte> message, const fabric::LocalBuffer& to,
                                    CopyObserver& observer) {
  while (!retired_.empty() && !localRdma_.mayStillLand(*retired_.front()))
    copies_.destroy(static_cast<Copy&>(*retired_.front()));
  link::Packet* staged = localRdma_.staging().copyOf(message);
  if (staged == nullptr) return failure(localRdma_.staging().shortage());
  Copy& copy = copies_.make(*this, observer, *staged);
  copy.immediate = writeImmediate_;
  if (writeImmediate_) {
    copy.local = staged->buffer();
    copy.remoteRegion = &to.mr->region(0);
    copy.remoteAddress = to.mr->remoteAddressOf(localRdma_.traits(), to.data);
  } else {
    copy.local = to.slice(0, message.size(), 0);
    copy.remoteRegion = staged->region;
    copy.remoteAddress = fabric::remoteAddress(localRdma_.traits(), staged->data, staged->offset);
  }
  localRdma_.start(copy);
  return &copy;
}

void Copier::retire(Copy& copy) { localRdma_.mayStillLand(copy) ? retired_.pushBack(copy) : copies_.destroy(copy); }

void Copier::Copy::cancel() {
  copier_.localRdma_.cancel(*this);
  copier_.retire(*this);
}

void Copier::Copy::onDone(size_t byNic) {
  observer_.onCopied(byNic);
  copier_.copies_.destroy(*this);
}

void Copier::Copy::onFailed(const base::SharedFault& fault) {
  observer_.onCopyFailed(fault);
  copier_.retire(*this);
}

}  // namespace weft::gpudirect
