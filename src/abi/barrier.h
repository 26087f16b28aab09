// The edge of the C ABI: converts Status to ncclResult_t, and stops exceptions.
#pragma once

#include <exception>
#include <new>

#include "abi/logging.h"
#include "nccl/types.h"
#include "weft/status.h"

namespace weft::abi {

constexpr nccl::Result toNccl(Status status) {
  switch (status) {
    case Status::Ok:
      return nccl::Result::Success;
    case Status::SystemError:
      return nccl::Result::SystemError;
    case Status::InvalidArgument:
      return nccl::Result::InvalidArgument;
    case Status::InvalidUsage:
      return nccl::Result::InvalidUsage;
    case Status::RemoteError:
      return nccl::Result::RemoteError;
    case Status::InternalError:
      break;
  }
  return nccl::Result::InternalError;
}

// `Entry<function>::call` is what goes into a table.
template <auto Function>
struct Entry;

template <class... Args, Status (*Function)(Args...)>
struct Entry<Function> {
  static nccl::Result call(Args... arguments) noexcept {
    try {
      return toNccl(Function(arguments...));
    } catch (const std::bad_alloc&) {
      warnOfException("out of memory");
      return nccl::Result::SystemError;
    } catch (const std::exception& exception) {
      warnOfException(exception.what());
    } catch (...) {
      warnOfException("unknown exception");
    }
    return nccl::Result::InternalError;
  }
};

}  // namespace weft::abi
