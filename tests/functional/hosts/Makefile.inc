# run-on-hosts is for users who have the hardware, so it builds without the packages that `make check` needs. It shares
# its objects with the other functional tests.
EXTRA_PROGRAMS += tests/functional/run-on-hosts
CLEANFILES += tests/functional/run-on-hosts
tests_functional_run_on_hosts_SOURCES = tests/functional/scenarios/process.cc tests/oracle/reduction.cc
nodist_tests_functional_run_on_hosts_SOURCES = tests/functional/collnet/collnet.unit.cc \
  tests/functional/contract/contract.unit.cc \
  tests/functional/harness/harness.unit.cc \
  tests/functional/hosts/hosts.unit.cc
tests_functional_run_on_hosts_LDADD = libweft_cli.la libweft.la
tests/functional/contract/contract.unit.cc: unit_except = /main.cc
tests/functional/scenarios/scenarios.unit.cc: unit_except = /process.cc

HOSTS_CPPFLAGS = -DWEFT_DESCRIBE_HOST='"$(top_srcdir)/scripts/describe-host"'
tests/functional/hosts/%.o: override CPPFLAGS += $(HOSTS_CPPFLAGS)
