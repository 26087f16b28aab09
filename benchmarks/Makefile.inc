dist_noinst_SCRIPTS = benchmarks/shaped-check benchmarks/shaped-collnet benchmarks/shaped-links
EXTRA_DIST += benchmarks/namespaces.sh

noinst_PROGRAMS = benchmarks/registration
benchmarks_registration_SOURCES = benchmarks/registration.cc
benchmarks_registration_LDADD = libweft_cli.la libweft.la

noinst_PROGRAMS += benchmarks/reduce
benchmarks_reduce_SOURCES = benchmarks/reduce.cc
benchmarks_reduce_LDADD = libweft_cli.la libweft.la
