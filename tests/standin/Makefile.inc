# A libfabric provider that stands in for efa and cxi; docs/testing.md describes it. Its tests are not part of
# `make check`, since they matter most on other headers: run `make check-standin`.

EXTRA_LTLIBRARIES = tests/standin/libstandin-fi.la
tests_standin_libstandin_fi_la_SOURCES = \
  tests/standin/provider/address_vector.cc \
  tests/standin/provider/domain.cc \
  tests/standin/provider/domain.h \
  tests/standin/provider/endpoint.cc \
  tests/standin/provider/endpoint.h \
  tests/standin/provider/gpu.cc \
  tests/standin/provider/gpu.h \
  tests/standin/provider/inflow.cc \
  tests/standin/provider/inflow.h \
  tests/standin/provider/info.cc \
  tests/standin/provider/memory.cc \
  tests/standin/provider/memory.h \
  tests/standin/provider/nic.cc \
  tests/standin/provider/nic.h \
  tests/standin/provider/options.cc \
  tests/standin/provider/outflow.cc \
  tests/standin/provider/outflow.h \
  tests/standin/provider/personality.cc \
  tests/standin/provider/personality.h \
  tests/standin/provider/posts.cc \
  tests/standin/provider/queue.cc \
  tests/standin/provider/queue.h \
  tests/standin/provider/wire.h
tests_standin_libstandin_fi_la_LIBADD = $(LIBFABRIC_LIBS)
# libfabric unloads its providers at exit, while their threads may still run.
tests_standin_libstandin_fi_la_LDFLAGS = -module -avoid-version -shared -rpath /nowhere -Wl,-z,nodelete

EXTRA_PROGRAMS = tests/standin/teeth
tests_standin_teeth_SOURCES = tests/standin/rig.cc tests/standin/rig.h tests/standin/teeth.cc
tests_standin_teeth_LDADD = $(LIBFABRIC_LIBS)
tests_standin_teeth_LDFLAGS = -Wl,--allow-shlib-undefined

STANDIN = tests/standin/libstandin-fi.la tests/standin/teeth
CLEANFILES += $(STANDIN)
dist_check_SCRIPTS += tests/standin/run

standin: $(STANDIN)
check-standin: test-programs standin
	$(top_srcdir)/tests/standin/run

tests/standin/%.o tests/standin/%.lo: override CXXFLAGS += -O0
