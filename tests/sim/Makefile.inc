check_LIBRARIES += tests/sim/libsim.a
nodist_tests_sim_libsim_a_SOURCES = tests/sim/sim.unit.cc tests/sim/collnet/collnet.unit.cc \
  tests/sim/one_sided/one_sided.unit.cc
tests/sim/sim.unit.cc: unit_except = /allocations.cc /main.cc _test.cc

check_PROGRAMS += tests/sim/weft-sim
tests_sim_weft_sim_SOURCES = tests/sim/main.cc
tests_sim_weft_sim_LDADD = tests/sim/libsim.a $(CHECKED_LIBS)

check_PROGRAMS += tests/sim/cases
TESTS += tests/sim/cases
nodist_tests_sim_cases_SOURCES = tests/sim/cases.unit.cc
tests/sim/cases.unit.cc: unit_parts = tests/sim/allocations.cc tests/sim/*_test.cc
tests_sim_cases_LDADD = tests/sim/libsim.a $(CHECKED_LIBS) $(UNIT_LIBS)
tests/sim/cases.unit.o: override CXXFLAGS += -O0
