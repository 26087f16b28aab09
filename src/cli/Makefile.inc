bin_PROGRAMS += weft
weft_SOURCES = src/cli/main.cc
weft_LDADD = libweft_cli.la libweft.la

# All but main, so that tests and benchmarks can use it too.
noinst_LTLIBRARIES += libweft_cli.la
libweft_cli_la_CPPFLAGS = $(AM_CPPFLAGS) $(LIBEVENT_CFLAGS) -DWEFT_BINDIR='"$(bindir)"' -DWEFT_LIBDIR='"$(libdir)"'
libweft_cli_la_LIBADD = $(LIBEVENT_LIBS)
nodist_libweft_cli_la_SOURCES = src/cli/cli.unit.cc \
  src/cli/aggregator/aggregator.unit.cc \
  src/cli/bench/bench.unit.cc \
  src/cli/bench/collective/collective.unit.cc \
  src/cli/check/check.unit.cc \
  src/cli/doctor/doctor.unit.cc \
  src/cli/launch/launch.unit.cc \
  src/cli/net/net.unit.cc \
  src/cli/settings/settings.unit.cc \
  src/cli/stats/stats.unit.cc
src/cli/cli.unit.cc: unit_except = /main.cc
