# One Catch2 program per folder of src/, so that a change rebuilds little and the programs run side by side:
#
#   UNIT_TESTS += tests/unit/FOLDER
#   tests_unit_FOLDER_SOURCES = tests/unit/FOLDER_TOPIC_test.cc ...
#   tests_unit_FOLDER_LDADD = $(UNIT_LIBS)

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

# src/base
UNIT_TESTS += tests/unit/base
tests_unit_base_SOURCES = \
  tests/unit/base_codec_test.cc \
  tests/unit/base_containers_test.cc \
  tests/unit/base_settings_test.cc \
  tests/unit/property.h
tests_unit_base_LDADD = $(UNIT_LIBS)
UNIT_TESTS += tests/unit/word_copy
tests_unit_word_copy_SOURCES = tests/unit/require.h tests/unit/word_copy_test.cc
tests_unit_word_copy_LDADD = libweft.la

# src/fabric
UNIT_TESTS += tests/unit/fabric
tests_unit_fabric_SOURCES = tests/unit/fabric_registry_test.cc
tests_unit_fabric_LDADD = $(UNIT_LIBS)

# src/topo
UNIT_TESTS += tests/unit/topo
tests_unit_topo_SOURCES = \
  tests/unit/system_support.h \
  tests/unit/topo_hosts.h \
  tests/unit/topo_hosts_test.cc \
  tests/unit/topo_selection_test.cc
tests_unit_topo_LDADD = $(UNIT_LIBS)

# src/reduce
UNIT_TESTS += tests/unit/reduce
tests_unit_reduce_SOURCES = tests/unit/reduce_test.cc
tests_unit_reduce_LDADD = tests/oracle/liboracle.a libweft.la

# src/ofi
UNIT_TESTS += tests/unit/ofi
THREADED_TESTS += tests/unit/ofi
tests_unit_ofi_SOURCES = \
  tests/unit/ofi_bound_regions_test.cc \
  tests/unit/ofi_contract_test.cc \
  tests/unit/ofi_provider_test.cc \
  tests/unit/ofi_sockets_test.cc \
  tests/unit/ofi_standin_test.cc \
  tests/unit/ofi_support.h \
  tests/unit/ofi_verbs_test.cc
tests_unit_ofi_LDADD = $(UNIT_LIBS)
dist_check_SCRIPTS += tests/unit/ofi_providers.test
TESTS += tests/unit/ofi_providers.test

# src/host
UNIT_TESTS += tests/unit/host
THREADED_TESTS += tests/unit/host
tests_unit_host_SOURCES = \
  tests/unit/host_side_network_test.cc \
  tests/unit/host_system_test.cc \
  tests/unit/host_threads_test.cc
tests_unit_host_LDADD = $(UNIT_LIBS)

# src/link
UNIT_TESTS += tests/unit/link
tests_unit_link_SOURCES = tests/unit/link_handle_test.cc tests/unit/link_pairing_test.cc
tests_unit_link_LDADD = $(UNIT_LIBS)

# src/match

# src/rdma
UNIT_TESTS += tests/unit/rdma
tests_unit_rdma_SOURCES = tests/unit/rdma_striping_test.cc
tests_unit_rdma_LDADD = $(UNIT_LIBS)

# src/sendrecv

# src/coll
UNIT_TESTS += tests/unit/coll
tests_unit_coll_SOURCES = tests/unit/coll_shards_test.cc
tests_unit_coll_LDADD = $(UNIT_LIBS)

# src/plugin
UNIT_TESTS += tests/unit/plugin
tests_unit_plugin_SOURCES = \
  tests/unit/plugin_decisions_test.cc \
  tests/unit/plugin_host_test.cc \
  tests/unit/plugin_tuning_test.cc
tests_unit_plugin_LDADD = $(UNIT_LIBS)

# src/abi
UNIT_TESTS += tests/unit/abi
tests_unit_abi_SOURCES = tests/unit/abi_calls_test.cc
tests_unit_abi_LDADD = $(UNIT_LIBS)
dist_check_SCRIPTS += tests/unit/abi_linkage.test
if !SANITIZED
# These are about the library as it ships, which needs no sanitizer's runtime.
check_PROGRAMS += tests/unit/abi_load
tests_unit_abi_load_SOURCES = tests/unit/abi_load_test.c
TESTS += tests/unit/abi_load tests/unit/abi_linkage.test
endif

# src/cli
UNIT_TESTS += tests/unit/cli
tests_unit_cli_SOURCES = \
  tests/unit/cli_check_test.cc \
  tests/unit/cli_numbers_test.cc \
  tests/unit/cli_pattern_test.cc \
  tests/unit/cli_placement_test.cc
tests_unit_cli_LDADD = libweft_cli.la $(UNIT_LIBS)
