#pragma once

#include <cstddef>

#include "fabric/copy_engine.h"
#include "gpu/vendors.h"

namespace weft::gpu {

// As CopyEngines::copyEngineFor, where `gpu` holds that byte. An engine lasts as long as the process, since freeing its
// memory would wait for every running kernel.
Result<fabric::CopyEngine*> cudaCopyEngine(const LoadedLibrary& library, int gpu, const std::byte* onGpu,
                                           size_t pinnedBytes);

}  // namespace weft::gpu
