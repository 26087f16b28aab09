#include <fcntl.h>
#include <unistd.h>

#include <catch2/catch.hpp>
#include <csignal>
#include <fstream>
#include <thread>

#include "plugin/collnet.h"
#include "plugin/token_file.h"

namespace weft::plugin {
namespace {

TEST_CASE("a token file gives the same token however it was saved") {
  for (const char* text :
       {"c2VzYW1l==", "  c2VzYW1l== \r\n\r\n", "\xEF\xBB\xBF\"c2VzYW1l==\"\n", "'c2VzYW1l==' # since May",
        "# the cluster's token\nc2VzYW1l==\t# since May\n", "WEFT_TOKEN=c2VzYW1l==\r\n",
        "LISTEN=0.0.0.0:7500\nexport WEFT_TOKEN = \"c2VzYW1l==\"\nMEMORY=4G\n"}) {
    CAPTURE(text);
    CHECK(parseTokenFile(text).value_or(coll::Tokens()) == coll::Tokens{"c2VzYW1l=="});
  }
  CHECK(parseTokenFile("ABC=\n\"#A=b #c\"\n").value() == coll::Tokens{"ABC=", "#A=b #c"});
}

TEST_CASE("a token file that cannot be used is refused by its fault") {
  using namespace std::string_literals;
  const auto [text, complaint] = GENERATE(table<std::string, std::string>({
      {"\xFF\xFEs\0e\0"s, "UTF-16"},
      {"s\0e\0"s, "UTF-16"},
      {" \r\n", "is empty"},
      {"# none yet\nMEMORY=4G\nWEFT_TOKEN=\n", "holds no token"},
      {"one\ntwo\nthree\n", "holds 3 tokens"},
      {std::string(1025, 'x'), "more than 1024 bytes"},
  }));
  const Result<coll::Tokens> tokens = parseTokenFile(text);
  CHECK_THAT(tokens ? "none" : tokens.error().message, Catch::Contains(complaint));
}

// While this exists, the kernel keeps all others from opening the file, as a mount that has stalled does.
class Stall {
 public:
  explicit Stall(const std::string& path) : file_(open(path.c_str(), O_RDONLY | O_CLOEXEC)) {
    REQUIRE(fcntl(file_, F_SETSIG, SIGURG) == 0);  // which is ignored
    REQUIRE(fcntl(file_, F_SETLEASE, F_WRLCK) == 0);
  }
  Stall(const Stall&) = delete;
  Stall& operator=(const Stall&) = delete;
  ~Stall() { close(file_); }

 private:
  int file_;
};

TEST_CASE("a token file that stalls holds up no group, and is read again when it answers") {
  base::Settings settings;
  settings.tokenFile = base::format("token-{}", getpid());
  settings.aggregators = {{"127.0.0.1", 1}};
  settings.peerTimeout = std::chrono::seconds(4);
  std::ofstream(settings.tokenFile) << "first";
  const coll::Setup running = planGroup(settings);
  CHECK(running.tokens() == coll::Tokens{"first"});

  std::ofstream(settings.tokenFile) << "second";
  {
    const Stall stall(settings.tokenFile);
    for (int call = 0; call < 1000; ++call) REQUIRE(running.tokens() == coll::Tokens{"first"});
    CHECK_THAT(planGroup(settings).aggregators.at(0).problem, Catch::Contains("does not answer"));
  }
  for (int call = 0; call < 1000 && running.tokens() != coll::Tokens{"second"}; ++call)
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
  CHECK(running.tokens() == coll::Tokens{"second"});
  unlink(settings.tokenFile.c_str());
  CHECK(running.tokens() == coll::Tokens{"second"});
}

}  // namespace
}  // namespace weft::plugin
