# One Catch2 program per folder of src/, so that a change rebuilds little and the programs run side by side.
# The program FOLDER is made of the files FOLDER_TOPIC_test.cc.
tests/unit/%.unit.cc: unit_parts = $*_*_test.cc

UNIT_TESTS =
UNIT_LIBS = tests/unit/libcatch_main.a libweft.la -lrapidcheck
check_PROGRAMS += $(UNIT_TESTS)
TESTS += $(UNIT_TESTS)

check_LIBRARIES += tests/unit/libcatch_main.a
tests_unit_libcatch_main_a_SOURCES = tests/unit/catch_main.cc

# Optimizing Catch2's and RapidCheck's templates takes far longer than running them.
tests/unit/%.o: override CXXFLAGS += -O0

dist_check_SCRIPTS += tests/unit/docs.test tests/unit/include_order.test tests/unit/no_lto.test
TESTS += tests/unit/docs.test tests/unit/include_order.test tests/unit/no_lto.test

UNIT_TESTS += tests/unit/base
nodist_tests_unit_base_SOURCES = tests/unit/base.unit.cc
tests_unit_base_LDADD = $(UNIT_LIBS)
UNIT_TESTS += tests/unit/word_copy
tests_unit_word_copy_SOURCES = tests/unit/word_copy_test.cc
tests_unit_word_copy_LDADD = libweft.la
UNIT_TESTS += tests/unit/crc32c
tests_unit_crc32c_SOURCES = tests/unit/crc32c_test.cc
tests_unit_crc32c_LDADD = libweft.la
UNIT_TESTS += tests/unit/pack
tests_unit_pack_SOURCES = tests/unit/pack_test.cc
tests_unit_pack_LDADD = libweft.la

EXTRA_PROGRAMS += tests/unit/lock_order
CLEANFILES += tests/unit/lock_order
THREADED_DRIVERS += tests/unit/lock_order
tests_unit_lock_order_SOURCES = tests/unit/lock_order.cc
tests_unit_lock_order_LDADD = libweft.la
dist_check_SCRIPTS += tests/unit/lock_order.test
THREADED_TESTS += tests/unit/lock_order.test

UNIT_TESTS += tests/unit/fabric
nodist_tests_unit_fabric_SOURCES = tests/unit/fabric.unit.cc
tests_unit_fabric_LDADD = $(UNIT_LIBS)

UNIT_TESTS += tests/unit/topo
nodist_tests_unit_topo_SOURCES = tests/unit/topo.unit.cc
tests_unit_topo_LDADD = $(UNIT_LIBS)

UNIT_TESTS += tests/unit/reduce
tests_unit_reduce_SOURCES = tests/unit/reduce_test.cc
tests_unit_reduce_LDADD = tests/oracle/liboracle.a libweft.la

UNIT_TESTS += tests/unit/ofi
THREADED_TESTS += tests/unit/ofi
nodist_tests_unit_ofi_SOURCES = tests/unit/ofi.unit.cc
tests_unit_ofi_LDADD = $(UNIT_LIBS)
dist_check_SCRIPTS += tests/unit/ofi_providers.test
TESTS += tests/unit/ofi_providers.test

UNIT_TESTS += tests/unit/host
THREADED_TESTS += tests/unit/host
nodist_tests_unit_host_SOURCES = tests/unit/host.unit.cc
tests_unit_host_LDADD = $(UNIT_LIBS)

UNIT_TESTS += tests/unit/link
nodist_tests_unit_link_SOURCES = tests/unit/link.unit.cc
tests_unit_link_LDADD = $(CHECKED_LIBS) $(UNIT_LIBS)

UNIT_TESTS += tests/unit/stripe
nodist_tests_unit_stripe_SOURCES = tests/unit/stripe.unit.cc
tests_unit_stripe_LDADD = $(CHECKED_LIBS) $(UNIT_LIBS)

UNIT_TESTS += tests/unit/coll
nodist_tests_unit_coll_SOURCES = tests/unit/coll.unit.cc
tests_unit_coll_LDADD = tests/sim/libsim.a $(CHECKED_LIBS) $(UNIT_LIBS)

UNIT_TESTS += tests/unit/plugin
nodist_tests_unit_plugin_SOURCES = tests/unit/plugin.unit.cc
tests_unit_plugin_LDADD = $(UNIT_LIBS)

UNIT_TESTS += tests/unit/abi
nodist_tests_unit_abi_SOURCES = tests/unit/abi.unit.cc
tests_unit_abi_LDADD = $(UNIT_LIBS)
dist_check_SCRIPTS += tests/unit/abi_linkage.test
if !SANITIZED
# These are about the library as it ships, which needs no sanitizer's runtime.
check_PROGRAMS += tests/unit/abi_load
tests_unit_abi_load_SOURCES = tests/unit/abi_load_test.c
TESTS += tests/unit/abi_load tests/unit/abi_linkage.test
endif

UNIT_TESTS += tests/unit/cli
nodist_tests_unit_cli_SOURCES = tests/unit/cli.unit.cc
tests_unit_cli_LDADD = libweft_cli.la $(UNIT_LIBS)
