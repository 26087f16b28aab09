#include <catch2/catch.hpp>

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

}  // namespace
}  // namespace weft::plugin
