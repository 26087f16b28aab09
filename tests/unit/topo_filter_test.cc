#include "topo/nic_filter.h"
#include "unit/system_support.h"

namespace weft::test {
namespace {

using topo::NicFilter;

TEST_CASE("lists of NICs follow NCCL's syntax") {
  CHECK(NicFilter("").admits({"eth0"}));
  CHECK(NicFilter("ib,eth").admits({"eth0"}));
  CHECK_FALSE(NicFilter("th0").admits({"eth0"}));
  CHECK(NicFilter(" eth0:1234 , ib0").admits({"eth0"}));
  CHECK_FALSE(NicFilter("=eth0,eth1").admits({"eth10"}));
  CHECK_FALSE(NicFilter("^lo,eth").admits({"eth0"}));
  CHECK(NicFilter("^=eth1").admits({"eth10"}));
  CHECK_FALSE(NicFilter("^=eth1").admits({"eth1"}));
  CHECK(NicFilter("^").admits({"eth0"}));
}

TEST_CASE("lists are understood as people type them") {
  for (const char* list : {"^eth0,^eth1", "\"^eth0 eth1\"", "=^eth0,=eth1", "eth,^eth0,^eth1", "^eth[0-1]",
                           "eth*,^eth[0,1]", "*2", "e?h[2-3]"}) {
    CAPTURE(list);
    CHECK_FALSE(NicFilter(list).admits({"eth0"}));
    CHECK_FALSE(NicFilter(list).admits({"eth1"}));
    CHECK(NicFilter(list).admits({"eth2"}));
  }
}

TEST_CASE("an entry may be a subnet or an address") {
  const topo::NicIdentity nic{"eth0", ip("10.1.2.3")};
  CHECK(NicFilter("10.1.0.0/22").admits(nic));
  CHECK_FALSE(NicFilter("10.1.0.0/23").admits(nic));
  CHECK_FALSE(NicFilter("^10.1.2.3").admits(nic));
  CHECK(NicFilter("fd00:1::/32").admits({"eth0", ip("fd00:1::5")}));
  for (const char* wrong : {"10.1.0.0/33", "10.1.0.0/", "10.1.0.0/2x", "fd00::/129"}) {
    CHECK(NicFilter(wrong).unmatched({&nic, 1}).at(0).text == wrong);
  }
}

TEST_CASE("a colon begins a port, unless it is part of a label") {
  CHECK(NicFilter("=mlx5_0:1,mlx5_1:2").admits({"mlx5_0", {}, 1}));
  CHECK_FALSE(NicFilter("=mlx5_0:1,mlx5_1:2").admits({"mlx5_1", {}, 1}));
  CHECK(NicFilter("^mlx5_0:2").admits({"mlx5_0", {}, 1}));
  CHECK_FALSE(NicFilter("^mlx5_0:1:0").admits({"mlx5_0", {}, 1}));

  const std::vector<topo::NicIdentity> known{{"eth0"}, {"eth0:1"}};
  CHECK(NicFilter("eth0:1", known).admits(known[1]));
  CHECK_FALSE(NicFilter("eth0:1", known).admits(known[0]));
  CHECK(NicFilter("^=eth0", known).admits(known[1]));
  CHECK(NicFilter("eth0:2", known).admits(known[0]));
}

TEST_CASE("what is neither a port nor a label is ignored as in NCCL, but can be named") {
  const std::vector<topo::NicIdentity> known{{"eth0"}, {"eth0:a"}};
  CHECK(NicFilter("eth0:eth1", known).admits(known[0]));
  for (const std::string bad : {"eth0:eth1", "eth0:1x", "mlx5_0:1:mlx5_1"})
    CHECK(NicFilter("lo," + bad, known).firstWithBadPort() == bad);
  CHECK(NicFilter("eth0:a,eth0:2,mlx5_0:1:0,fd00::a,fd00::/8", known).firstWithBadPort().empty());
}

TEST_CASE("excluding an adapter's interface excludes the adapter") {
  CHECK_FALSE(NicFilter("^ens1").admits({"mlx5_0", {}, 1, "ens1"}));
  CHECK_FALSE(NicFilter("ens1").admits({"mlx5_0", {}, 1, "ens1"}));
}

}  // namespace
}  // namespace weft::test
