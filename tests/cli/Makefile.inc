TESTS += tests/cli/bench.test
dist_check_SCRIPTS += tests/cli/bench.test

# Without -rpath, libtool would make an archive of a library that is not installed.
check_LTLIBRARIES += tests/cli/faulty_plugin.la
tests_cli_faulty_plugin_la_SOURCES = tests/cli/faulty_plugin.cc
tests_cli_faulty_plugin_la_LDFLAGS = -module -avoid-version -rpath $(libdir)
