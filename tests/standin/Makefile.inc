# A libfabric provider that stands in for efa and cxi; docs/testing.md describes it. Its tests are not part of
# `make check`, since they matter most on other headers: run `make check-standin`.

EXTRA_LTLIBRARIES += tests/standin/libstandin-fi.la
nodist_tests_standin_libstandin_fi_la_SOURCES = tests/standin/provider/provider.unit.cc
tests_standin_libstandin_fi_la_LIBADD = $(LIBFABRIC_LIBS)
# libfabric unloads its providers at exit, while their threads may still run.
tests_standin_libstandin_fi_la_LDFLAGS = -module -avoid-version -shared -rpath /nowhere -Wl,-z,nodelete

EXTRA_PROGRAMS += tests/standin/self_test
nodist_tests_standin_self_test_SOURCES = tests/standin/standin.unit.cc
tests_standin_self_test_LDADD = $(LIBFABRIC_LIBS)
tests_standin_self_test_LDFLAGS = -Wl,--allow-shlib-undefined

STANDIN = tests/standin/libstandin-fi.la tests/standin/self_test
CLEANFILES += $(STANDIN)
dist_check_SCRIPTS += tests/standin/run

standin: $(STANDIN)
check-standin: test-programs standin
	$(top_srcdir)/tests/standin/run

tests/standin/%.o tests/standin/%.lo: override CXXFLAGS += -O0
