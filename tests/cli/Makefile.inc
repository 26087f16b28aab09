CLI_TESTS = tests/cli/bench.test tests/cli/check.test tests/cli/check_faults.test \
  tests/cli/collectives.test tests/cli/doctor.test \
  tests/cli/help.test tests/cli/hosts.test tests/cli/prometheus.test tests/cli/stats.test
TESTS += $(CLI_TESTS)
dist_check_SCRIPTS += $(CLI_TESTS)
dist_check_DATA += tests/cli/alerts.yml tests/cli/cases.sh
# tests/standin/run runs this one.
dist_check_SCRIPTS += tests/cli/rdma.test

# Without -rpath, libtool would make an archive of a library that is not installed.
check_LTLIBRARIES += tests/cli/faulty_plugin.la
tests_cli_faulty_plugin_la_SOURCES = tests/cli/faulty_plugin.cc
tests_cli_faulty_plugin_la_LDFLAGS = -module -avoid-version -rpath $(libdir)

dist_check_SCRIPTS += tests/cli/nvtx.test
if HAVE_NVTX
TESTS += tests/cli/nvtx.test
check_LTLIBRARIES += tests/cli/nvtx_tool.la
tests_cli_nvtx_tool_la_SOURCES = tests/cli/nvtx_tool.cc
tests_cli_nvtx_tool_la_CPPFLAGS = $(AM_CPPFLAGS) $(CUDA_CPPFLAGS)
tests_cli_nvtx_tool_la_LDFLAGS = $(tests_cli_faulty_plugin_la_LDFLAGS)
endif
