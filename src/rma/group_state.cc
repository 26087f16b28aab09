#include "rma/group_state.h"

namespace weft::rma {

void GroupState::finish(base::List<Operation>& list, const base::SharedFault& fault) {
  while (Operation* operation = list.popFront()) {
    if (operation->context == nullptr) {
      operations.destroy(*operation);
    } else if (fault) {
      operation->fault = fault;
    } else if (operation->kind == Operation::Kind::Get) {
      ++counters.gets;
      counters.getBytes += operation->bytes;
    } else {
      counters.puts += operation->bytes > 0 ? 1U : 0U;
      counters.putBytes += operation->bytes;
      counters.signalsSent += operation->lastEntry ? 1U : 0U;
    }
  }
}

}  // namespace weft::rma
