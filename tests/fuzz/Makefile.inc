dist_check_SCRIPTS += tests/fuzz/run

if FUZZERS
FUZZ_TARGETS = tests/fuzz/aggregator tests/fuzz/bootstrap tests/fuzz/collnet tests/fuzz/corpus tests/fuzz/handle \
  tests/fuzz/one-sided tests/fuzz/packet tests/fuzz/transport tests/fuzz/unpack
check_PROGRAMS += $(FUZZ_TARGETS)
# Counting coverage is slow, so only what the fuzzers explore does it.
$(foreach folder,link p2p pack stripe rdma sendrecv coll rma,src/$(folder)/%.lo) tests/fuzz/%.o: override CXXFLAGS += -fsanitize=fuzzer-no-link
FUZZ_ENTRY = tests/fuzz/entry.cc tests/fuzz/target.h

tests_fuzz_aggregator_SOURCES = tests/fuzz/aggregator.cc tests/fuzz/aggregator.h $(FUZZ_ENTRY)
tests_fuzz_aggregator_LDFLAGS = -fsanitize=fuzzer
tests_fuzz_aggregator_LDADD = tests/sim/libsim.a libweft.la

tests_fuzz_collnet_SOURCES = tests/fuzz/collnet.cc $(FUZZ_ENTRY)
tests_fuzz_collnet_LDFLAGS = -fsanitize=fuzzer
tests_fuzz_collnet_LDADD = libweft.la

tests_fuzz_bootstrap_SOURCES = tests/fuzz/bootstrap.cc $(FUZZ_ENTRY)
tests_fuzz_bootstrap_LDFLAGS = -fsanitize=fuzzer
tests_fuzz_bootstrap_LDADD = libweft.la

tests_fuzz_handle_SOURCES = tests/fuzz/handle.cc $(FUZZ_ENTRY)
tests_fuzz_handle_LDFLAGS = -fsanitize=fuzzer
tests_fuzz_handle_LDADD = libweft.la

tests_fuzz_one_sided_SOURCES = tests/fuzz/one_sided.cc tests/fuzz/one_sided.h $(FUZZ_ENTRY)
tests_fuzz_one_sided_LDFLAGS = -fsanitize=fuzzer
tests_fuzz_one_sided_LDADD = tests/sim/libsim.a libweft.la

tests_fuzz_packet_SOURCES = tests/fuzz/packet.cc $(FUZZ_ENTRY)
tests_fuzz_packet_LDFLAGS = -fsanitize=fuzzer

tests_fuzz_transport_SOURCES = tests/fuzz/transport.cc tests/fuzz/fuzzed_peer.cc tests/fuzz/fuzzed_peer.h $(FUZZ_ENTRY)
tests_fuzz_transport_LDFLAGS = -fsanitize=fuzzer
tests_fuzz_transport_LDADD = tests/sim/libsim.a libweft.la

tests_fuzz_unpack_SOURCES = tests/fuzz/unpack.cc $(FUZZ_ENTRY)
tests_fuzz_unpack_LDFLAGS = -fsanitize=fuzzer
tests_fuzz_unpack_LDADD = libweft.la

tests_fuzz_corpus_SOURCES = tests/fuzz/corpus.cc tests/fuzz/fuzzed_peer.cc
tests_fuzz_corpus_LDADD = tests/sim/libsim.a libweft.la

fuzzers: $(FUZZ_TARGETS)
endif
