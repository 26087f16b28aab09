bin_PROGRAMS += weft
weft_SOURCES = src/cli/main.cc
weft_LDADD = libweft_cli.la libweft.la

# All but main, so that tests and benchmarks can use it too.
noinst_LTLIBRARIES += libweft_cli.la
libweft_cli_la_CPPFLAGS = $(AM_CPPFLAGS) -DWEFT_BINDIR='"$(bindir)"' -DWEFT_LIBDIR='"$(libdir)"'
libweft_cli_la_SOURCES = \
  src/cli/aggregator/aggregator.cc \
  src/cli/aggregator/aggregator.h \
  src/cli/aggregator/options.h \
  src/cli/bench/bench.cc \
  src/cli/bench/bench.h \
  src/cli/bench/collective/algorithm.h \
  src/cli/bench/collective/collectives.cc \
  src/cli/bench/collective/collectives.h \
  src/cli/bench/collective/offload.cc \
  src/cli/bench/collective/offload.h \
  src/cli/bench/collective/ring.cc \
  src/cli/bench/collective/ring.h \
  src/cli/bench/collective/values.cc \
  src/cli/bench/collective/values.h \
  src/cli/bench/collective/workload.h \
  src/cli/bench/contender.h \
  src/cli/bench/lineup.cc \
  src/cli/bench/lineup.h \
  src/cli/bench/local_aggregators.cc \
  src/cli/bench/local_aggregators.h \
  src/cli/bench/options.h \
  src/cli/bench/pair.cc \
  src/cli/bench/pair.h \
  src/cli/bench/pairs.cc \
  src/cli/bench/pairs.h \
  src/cli/bench/pattern.cc \
  src/cli/bench/pattern.h \
  src/cli/bench/report.cc \
  src/cli/bench/report.h \
  src/cli/bench/table.cc \
  src/cli/bench/table.h \
  src/cli/choices.cc \
  src/cli/choices.h \
  src/cli/clock.h \
  src/cli/command_line.cc \
  src/cli/command_line.h \
  src/cli/console.cc \
  src/cli/console.h \
  src/cli/environment.cc \
  src/cli/environment.h \
  src/cli/examples.h \
  src/cli/json.cc \
  src/cli/json.h \
  src/cli/launch/address.cc \
  src/cli/launch/address.h \
  src/cli/launch/channel.cc \
  src/cli/launch/channel.h \
  src/cli/launch/child_process.cc \
  src/cli/launch/child_process.h \
  src/cli/launch/group.cc \
  src/cli/launch/group.h \
  src/cli/launch/launch.cc \
  src/cli/launch/launch.h \
  src/cli/launch/local_ranks.cc \
  src/cli/launch/local_ranks.h \
  src/cli/launch/options.h \
  src/cli/launch/placement.cc \
  src/cli/launch/placement.h \
  src/cli/launch/pmi.cc \
  src/cli/launch/pmi.h \
  src/cli/launch/rendezvous.cc \
  src/cli/launch/rendezvous.h \
  src/cli/launch/tcp.cc \
  src/cli/launch/tcp.h \
  src/cli/launch/watchdog.cc \
  src/cli/launch/watchdog.h \
  src/cli/net/collnet.cc \
  src/cli/net/collnet.h \
  src/cli/net/connection.cc \
  src/cli/net/connection.h \
  src/cli/net/memory.cc \
  src/cli/net/memory.h \
  src/cli/net/nccl_result.cc \
  src/cli/net/nccl_result.h \
  src/cli/net/pacer.cc \
  src/cli/net/pacer.h \
  src/cli/net/plugin.cc \
  src/cli/net/plugin.h \
  src/cli/net/plugin_log.cc \
  src/cli/net/plugin_log.h \
  src/cli/net/plugin_path.cc \
  src/cli/net/plugin_path.h \
  src/cli/numbers.cc \
  src/cli/numbers.h \
  src/cli/try.h
