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

# src/base

# src/fabric

# src/topo

# src/ofi

# src/host

# src/link

# src/match

# src/rdma

# src/sendrecv

# src/plugin

# src/abi

# src/cli
