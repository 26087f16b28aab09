#pragma once

#include <cstddef>
#include <cstdint>

#include "base/id_table.h"
#include "fabric/host.h"
#include "weft/status.h"

namespace weft::fabric {

// Memory keys, in constant time. The low bits are an index, which makes a key unique; whatever width is left is
// random, which makes it hard to guess and a stale one useless.
class KeyPool {
 public:
  KeyPool(size_t keyBytes, Entropy& entropy);

  Result<uint64_t> take();
  void give(uint64_t key);

 private:
  uint64_t keyMask_;
  uint32_t indexMask_;
  base::IndexPool indexes_;
  Entropy& entropy_;
};

}  // namespace weft::fabric
