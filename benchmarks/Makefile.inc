dist_noinst_SCRIPTS = \
  benchmarks/aggregator-core \
  benchmarks/overhead \
  benchmarks/plot \
  benchmarks/plugin-calls \
  benchmarks/shaped-check \
  benchmarks/shaped-collnet \
  benchmarks/shaped-links
EXTRA_DIST += benchmarks/namespaces.sh benchmarks/plugin_program.h

EXTRA_PROGRAMS += benchmarks/registration
benchmarks_registration_SOURCES = benchmarks/registration.cc
benchmarks_registration_LDADD = libweft_cli.la libweft.la

EXTRA_PROGRAMS += benchmarks/shared_device
benchmarks_shared_device_SOURCES = benchmarks/shared_device.cc
benchmarks_shared_device_LDADD = libweft_cli.la libweft.la

EXTRA_PROGRAMS += benchmarks/reduce
benchmarks_reduce_SOURCES = benchmarks/reduce.cc
benchmarks_reduce_LDADD = libweft_cli.la libweft.la

EXTRA_PROGRAMS += benchmarks/crc32c
benchmarks_crc32c_SOURCES = benchmarks/crc32c.cc
benchmarks_crc32c_LDADD = libweft.la

EXTRA_PROGRAMS += benchmarks/pack
benchmarks_pack_SOURCES = benchmarks/pack.cc
benchmarks_pack_LDADD = libweft.la

EXTRA_PROGRAMS += benchmarks/null_fabric/caller
benchmarks_null_fabric_caller_SOURCES = benchmarks/null_fabric/caller.cc

EXTRA_LTLIBRARIES += benchmarks/null_fabric/libnull-fi.la
benchmarks_null_fabric_libnull_fi_la_SOURCES = benchmarks/null_fabric/provider.cc
benchmarks_null_fabric_libnull_fi_la_LIBADD = $(LIBFABRIC_LIBS)
benchmarks_null_fabric_libnull_fi_la_LDFLAGS = -module -avoid-version -shared -rpath /nowhere -Wl,-z,nodelete

EXTRA_PROGRAMS += benchmarks/echo
benchmarks_echo_SOURCES = benchmarks/echo.cc

BENCHMARKS = benchmarks/crc32c benchmarks/echo benchmarks/null_fabric/caller benchmarks/null_fabric/libnull-fi.la \
  benchmarks/pack benchmarks/reduce benchmarks/registration benchmarks/shared_device
CLEANFILES += $(BENCHMARKS)
benchmarks: all-am $(BENCHMARKS)
