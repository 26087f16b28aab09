#pragma once

#include <memory>

#include "gpu/driver.h"
#include "gpu/loaded_library.h"

namespace weft::gpu {

// Each fails unless the calling thread has a GPU.
Result<std::unique_ptr<Driver>> openCuda(const LoadedLibrary& library);
Result<std::unique_ptr<Driver>> openHip(const LoadedLibrary& library);

// Makes the first GPU's primary context current. HIP needs no such call.
void startCuda(const LoadedLibrary& library);

}  // namespace weft::gpu
