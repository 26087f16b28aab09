check_LIBRARIES += tests/sim/libsim.a
tests_sim_libsim_a_SOURCES = \
  tests/sim/allocations.h \
  tests/sim/arena.cc tests/sim/arena.h \
  tests/sim/caller.cc tests/sim/caller.h \
  tests/sim/carrier.cc tests/sim/carrier.h tests/sim/journey.cc tests/sim/reads.cc \
  tests/sim/cluster.cc tests/sim/cluster.h \
  tests/sim/collnet/call_memory.cc tests/sim/collnet/call_memory.h \
  tests/sim/collnet/doors.cc tests/sim/collnet/doors.h \
  tests/sim/collnet/plan.cc tests/sim/collnet/plan.h \
  tests/sim/collnet/rank.cc tests/sim/collnet/rank.h \
  tests/sim/collnet/simulation.cc tests/sim/collnet/simulation.h \
  tests/sim/connection.cc tests/sim/connection.h \
  tests/sim/domain.cc tests/sim/domain.h \
  tests/sim/endpoint.cc tests/sim/endpoint.h \
  tests/sim/flow.cc tests/sim/flow.h \
  tests/sim/gpus.cc tests/sim/gpus.h \
  tests/sim/host.cc tests/sim/host.h \
  tests/sim/marks.h \
  tests/sim/network.cc tests/sim/network.h \
  tests/sim/port.cc tests/sim/port.h \
  tests/sim/random.h \
  tests/sim/receiver.cc tests/sim/receiver.h \
  tests/sim/saboteur.cc tests/sim/saboteur.h \
  tests/sim/scenario.cc tests/sim/scenario.h tests/sim/describe.cc \
  tests/sim/sender.cc tests/sim/sender.h \
  tests/sim/side_network.cc tests/sim/side_network.h \
  tests/sim/simulation.cc tests/sim/simulation.h \
  tests/sim/stream.h \
  tests/sim/world.cc tests/sim/world.h

check_PROGRAMS += tests/sim/weft-sim
tests_sim_weft_sim_SOURCES = tests/sim/main.cc
tests_sim_weft_sim_LDADD = tests/sim/libsim.a libweft.la

check_PROGRAMS += tests/sim/cases
TESTS += tests/sim/cases
tests_sim_cases_SOURCES = \
  tests/sim/allocations.cc \
  tests/sim/collnet_test.cc \
  tests/sim/connect_test.cc \
  tests/sim/failed_seeds.h \
  tests/sim/gpu_test.cc \
  tests/sim/out_of_memory_test.cc \
  tests/sim/seeds_test.cc \
  tests/sim/traffic_test.cc
tests_sim_cases_LDADD = tests/sim/libsim.a $(UNIT_LIBS)
tests/sim/tests_sim_cases.%: override CXXFLAGS += -O0
