#include "cli/launch/pmi.h"

#include <sys/socket.h>

#include "base/try.h"
#include "cli/launch/tcp.h"

namespace weft::cli {
namespace {

// A reply is one line of NAME=VALUE words.
std::string field(std::string_view reply, const std::string& name) {
  for (const std::string_view word : base::split(reply, ' ')) {
    if (word.starts_with(name + "=")) return std::string(word.substr(name.size() + 1));
  }
  return {};
}

class Pmi {
 public:
  Pmi(int descriptor, Seconds timeout) : descriptor_(descriptor), timeout_(timeout) {}

  [[nodiscard]] Result<std::string> ask(const std::string& command) const {
    const std::string line = "cmd=" + command + "\n";
    const bool sent = std::cmp_equal(send(descriptor_, line.data(), line.size(), MSG_NOSIGNAL), line.size());
    std::string reply = sent ? readLine() : "";
    const std::string code = field(reply, "rc");
    if (!reply.empty() && (code.empty() || code == "0")) return reply;
    return fail(Status::RemoteError,
                "the launcher answered '{}' with {}; pass --coordinator HOST:PORT with rank 0's host and a free port",
                command, reply.empty() ? "nothing" : base::printable(reply));
  }

 private:
  // Empty if no whole line came in time.
  [[nodiscard]] std::string readLine() const {
    const Stopwatch waited;
    std::string line;
    char next = 0;
    while (await({descriptor_, POLLIN, 0}, timeout_ - waited.elapsed()) && recv(descriptor_, &next, 1, 0) == 1) {
      if (next == '\n') return line;
      line += next;
    }
    return {};
  }

  int descriptor_;
  Seconds timeout_;
};

}  // namespace

Result<std::string> broadcastOverPmi(int descriptor, const std::string& value, Seconds timeout) {
  const Pmi pmi(descriptor, timeout);
  WEFT_TRY(pmi.ask("init pmi_version=1 pmi_subversion=1"));
  const std::string store = WEFT_TRY(pmi.ask("get_my_kvsname"));
  const std::string entry = base::format("kvsname={} key=weft", field(store, "kvsname"));
  if (!value.empty()) WEFT_TRY(pmi.ask(base::format("put {} value={}", entry, value)));
  WEFT_TRY(pmi.ask("barrier_in"));
  const std::string found = WEFT_TRY(pmi.ask("get " + entry));
  WEFT_TRY(pmi.ask("finalize"));
  return field(found, "value");
}

}  // namespace weft::cli
