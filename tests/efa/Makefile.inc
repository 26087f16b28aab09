# EFA devices in user space, for libfabric's real efa provider; docs/testing.md describes them. `make check` has only
# their self-test, since the rest needs other releases of libfabric: run tests/efa/run.

check_LTLIBRARIES += tests/efa/libefa-emulator.la
nodist_tests_efa_libefa_emulator_la_SOURCES = tests/efa/emulator/emulator.unit.cc
# Without sanitizers, since it is preloaded into the shell and the tools that tests start.
tests_efa_libefa_emulator_la_CXXFLAGS = $(WEFT_CXXFLAGS) $(WEFT_WARNINGS) $(WEFT_CXX_WARNINGS)
tests_efa_libefa_emulator_la_LDFLAGS = -avoid-version -shared -rpath /nowhere

check_PROGRAMS += tests/efa/self_test
tests_efa_self_test_SOURCES = tests/efa/self_test.cc
tests_efa_self_test_LDADD = tests/unit/libcatch_main.a tests/efa/libefa-emulator.la
tests_efa_self_test_LDFLAGS = -no-install
tests/efa/self_test.o: override CXXFLAGS += -O0

TESTS += tests/efa/self.test
dist_check_SCRIPTS += tests/efa/self.test
dist_check_SCRIPTS += tests/efa/run tests/efa/with-emulator
