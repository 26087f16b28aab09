# Black-box tests of the built plugin; README.md in this folder describes them.

check_LIBRARIES += tests/functional/libharness.a
nodist_tests_functional_libharness_a_SOURCES = tests/functional/harness/harness.unit.cc

check_PROGRAMS += tests/functional/run-contract
tests_functional_run_contract_SOURCES = tests/functional/contract/main.cc
nodist_tests_functional_run_contract_SOURCES = tests/functional/contract/contract.unit.cc \
  tests/functional/one_sided/one_sided.unit.cc
MPI_CPPFLAGS = $(MPI_CFLAGS)
tests/functional/contract/main.o: override CPPFLAGS += $(MPI_CPPFLAGS)
tests_functional_run_contract_LDADD = tests/functional/libharness.a $(MPI_LIBS)

check_PROGRAMS += tests/functional/run-on-hosts tests/functional/run-scenarios
tests_functional_run_scenarios_SOURCES = tests/functional/scenarios/process.cc
nodist_tests_functional_run_scenarios_SOURCES = tests/functional/collnet/collnet.unit.cc \
  tests/functional/gpu/gpu.unit.cc \
  tests/functional/gray/gray.unit.cc \
  tests/functional/one_sided/one_sided.unit.cc \
  tests/functional/one_sided/scenarios/scenarios.unit.cc \
  tests/functional/scenarios/scenarios.unit.cc \
  tests/functional/stats/stats.unit.cc
tests_functional_run_scenarios_LDADD = tests/functional/libharness.a tests/oracle/liboracle.a

# The time goes into the plugin and the kernel, so optimizing the tests would only slow the build.
tests/functional/%.o: override CXXFLAGS += -O0

FUNCTIONAL_TESTS = \
  tests/functional/collnet.test \
  tests/functional/collnet_workers.test \
  tests/functional/contract_loopback.test \
  tests/functional/contract_rails.test \
  tests/functional/contract_workers.test \
  tests/functional/failover.test \
  tests/functional/gray.test \
  tests/functional/hygiene.test \
  tests/functional/interfaces.test \
  tests/functional/no_hang.test \
  tests/functional/one_sided.test \
  tests/functional/startup.test \
  tests/functional/stats.test \
  tests/functional/way.test \
  tests/functional/workers.test
TESTS += $(FUNCTIONAL_TESTS)
THREADED_TESTS += tests/functional/contract_workers.test tests/functional/workers.test
THREADED_TESTS += tests/functional/collnet_workers.test
THREADED_DRIVERS += weft tests/functional/run-contract tests/functional/run-scenarios
dist_check_SCRIPTS += $(FUNCTIONAL_TESTS)
dist_check_DATA += tests/functional/README.md tests/functional/launch.sh
