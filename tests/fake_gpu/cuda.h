// What the files of the fake CUDA share.
#pragma once

namespace weft::fake_gpu {

inline constexpr int kInvalidValue = 1;

// On the calling thread.
bool hasPushedContext();

}  // namespace weft::fake_gpu
