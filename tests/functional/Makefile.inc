# Black-box tests of the built plugin; README.md in this folder describes them.

check_LIBRARIES += tests/functional/libharness.a
tests_functional_libharness_a_SOURCES = \
  tests/functional/harness/buffer.cc \
  tests/functional/harness/buffer.h \
  tests/functional/harness/calling.h \
  tests/functional/harness/check.cc \
  tests/functional/harness/check.h \
  tests/functional/harness/collnet.cc \
  tests/functional/harness/collnet.h \
  tests/functional/harness/comm.cc \
  tests/functional/harness/comm.h \
  tests/functional/harness/network.cc \
  tests/functional/harness/network.h \
  tests/functional/harness/options.cc \
  tests/functional/harness/options.h \
  tests/functional/harness/plugin.cc \
  tests/functional/harness/plugin.h \
  tests/functional/harness/rank.h \
  tests/functional/harness/transfer.cc \
  tests/functional/harness/transfer.h \
  tests/functional/harness/tuner.cc \
  tests/functional/harness/tuner.h

check_PROGRAMS += tests/functional/run-contract
tests_functional_run_contract_SOURCES = \
  tests/functional/contract/cases.h \
  tests/functional/contract/connections.cc \
  tests/functional/contract/main.cc \
  tests/functional/contract/memory.cc \
  tests/functional/contract/messages.cc
tests_functional_run_contract_CPPFLAGS = $(AM_CPPFLAGS) $(MPI_CFLAGS)
tests_functional_run_contract_LDADD = tests/functional/libharness.a $(MPI_LIBS)

check_PROGRAMS += tests/functional/run-scenarios
tests_functional_run_scenarios_SOURCES = \
  tests/functional/collnet/collective.cc \
  tests/functional/collnet/collective.h \
  tests/functional/collnet/connect.cc \
  tests/functional/collnet/faults.cc \
  tests/functional/collnet/group.cc \
  tests/functional/collnet/group.h \
  tests/functional/collnet/job.cc \
  tests/functional/collnet/job.h \
  tests/functional/collnet/loss.cc \
  tests/functional/collnet/results.cc \
  tests/functional/collnet/samples.cc \
  tests/functional/collnet/samples.h \
  tests/functional/collnet/scenarios.h \
  tests/functional/collnet/sharing.cc \
  tests/functional/gpu/collectives.cc \
  tests/functional/gpu/machine.cc \
  tests/functional/gpu/machine.h \
  tests/functional/gpu/traffic.cc \
  tests/functional/gpu/verdicts.cc \
  tests/functional/scenarios/abort.cc \
  tests/functional/scenarios/defaults.cc \
  tests/functional/scenarios/delivery.cc \
  tests/functional/scenarios/drop_in.cc \
  tests/functional/scenarios/failover.cc \
  tests/functional/scenarios/guest.cc \
  tests/functional/scenarios/hygiene.cc \
  tests/functional/scenarios/main.cc \
  tests/functional/scenarios/no_hang.cc \
  tests/functional/scenarios/process.cc \
  tests/functional/scenarios/process.h \
  tests/functional/scenarios/rails.cc \
  tests/functional/scenarios/scenario.h \
  tests/functional/scenarios/startup.cc \
  tests/functional/scenarios/stream.cc \
  tests/functional/scenarios/stream.h \
  tests/functional/scenarios/trust.cc \
  tests/functional/stats/stats.cc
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
  tests/functional/hygiene.test \
  tests/functional/no_hang.test \
  tests/functional/startup.test \
  tests/functional/stats.test \
  tests/functional/workers.test
TESTS += $(FUNCTIONAL_TESTS)
THREADED_TESTS += tests/functional/contract_workers.test tests/functional/workers.test
THREADED_TESTS += tests/functional/collnet_workers.test
THREADED_DRIVERS += weft tests/functional/run-contract tests/functional/run-scenarios
dist_check_SCRIPTS += $(FUNCTIONAL_TESTS)
dist_check_DATA += tests/functional/README.md tests/functional/launch.sh
