#include "cli/launch/pmi.h"

#include "base/try.h"
#include "cli/launch/message_socket.h"

namespace weft::cli {
namespace {

// A reply is one line of NAME=VALUE words.
std::string field(std::string_view reply, const std::string& name) {
  for (const std::string_view word : base::split(reply, ' ')) {
    if (word.starts_with(name + "=")) return std::string(word.substr(name.size() + 1));
  }
  return {};
}

}  // namespace

Result<std::string> broadcastOverPmi(int descriptor, const std::string& value, Seconds timeout) {
  const auto ask = [&](const std::string& command) -> Result<std::string> {
    const std::string line = "cmd=" + command + "\n";
    const bool sent = std::cmp_equal(send(descriptor, line.data(), line.size(), MSG_NOSIGNAL), line.size());
    std::string reply = sent ? readLine(descriptor, timeout) : "";
    const std::string code = field(reply, "rc");
    if (!reply.empty() && (code.empty() || code == "0")) return reply;
    return fail(Status::RemoteError,
                "the launcher answered '{}' with {}; pass --coordinator HOST:PORT with rank 0's host and a free port",
                command, reply.empty() ? "nothing" : base::printable(reply));
  };
  WEFT_TRY(ask("init pmi_version=1 pmi_subversion=1"));
  const std::string entry = base::format("kvsname={} key=weft", field(WEFT_TRY(ask("get_my_kvsname")), "kvsname"));
  if (!value.empty()) WEFT_TRY(ask(base::format("put {} value={}", entry, value)));
  WEFT_TRY(ask("barrier_in"));
  const std::string found = WEFT_TRY(ask("get " + entry));
  WEFT_TRY(ask("finalize"));
  return field(found, "value");
}

}  // namespace weft::cli
