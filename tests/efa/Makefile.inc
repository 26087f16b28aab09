# EFA devices in user space, for libfabric's real efa provider; docs/testing.md describes them. Their tests are not part
# of `make check`, since they need other releases of libfabric: run tests/efa/run.

check_LTLIBRARIES += tests/efa/libefa-emulator.la
nodist_tests_efa_libefa_emulator_la_SOURCES = tests/efa/emulator/emulator.unit.cc
# Without sanitizers, since it is preloaded into the shell and the tools that tests start.
tests_efa_libefa_emulator_la_CXXFLAGS = $(WEFT_CXXFLAGS) $(WEFT_WARNINGS) $(WEFT_CXX_WARNINGS)
tests_efa_libefa_emulator_la_LDFLAGS = -module -avoid-version -shared -rpath /nowhere

dist_check_SCRIPTS += tests/efa/run tests/efa/with-emulator
