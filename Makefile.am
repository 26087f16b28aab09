# One make for the whole tree. Each folder has a fragment, Makefile.inc, whose paths start at the top.
#
# A fragment under src/ appends its sources and headers to
#   libweft_la_SOURCES           the uninstalled library behind the plugin, the tool and the tests
# or declares a product in bin_PROGRAMS or lib_LTLIBRARIES, linked to libweft.la.
#
# A fragment under tests/ appends to
#   check_PROGRAMS, check_LIBRARIES, check_LTLIBRARIES    what `make check` builds
#   TESTS                        programs and *.test scripts that it runs; exit status 77 means skipped
#   THREADED_TESTS               those of TESTS that are worth running under ThreadSanitizer
#   THREADED_DRIVERS             the check_PROGRAMS that the scripts among those start
#   dist_check_SCRIPTS, dist_check_DATA                   scripts and other files that tests read
# Tests run in the top build folder, where the plugin is .libs/libnccl-net-weft.so; $top_srcdir is in their environment.
#
# configure provides MPI_CFLAGS, MPI_LIBS, CUDA_CPPFLAGS and CUDA_LDFLAGS, and the conditionals HAVE_CUDA, HAVE_NCCL,
# SANITIZED and FUZZERS. Flags set for one target replace the AM_ ones, so start them with $(AM_CPPFLAGS) and the like.

ACLOCAL_AMFLAGS = -I m4

AM_CPPFLAGS = -I$(top_builddir) -I$(top_srcdir)/include -I$(top_srcdir)/src -I$(top_srcdir)/tests \
  $(LIBFABRIC_CFLAGS) $(HWLOC_CFLAGS)
ARFLAGS = cr
AM_CFLAGS = $(WEFT_WARNINGS)
AM_CXXFLAGS = $(WEFT_CXXFLAGS) $(WEFT_WARNINGS) $(WEFT_CXX_WARNINGS) $(WEFT_SANITIZE)
# The data path is flattened, each layer within its own unit. Across units, g++ inlines so much that the link does not end.
%.lo %.o: override CXXFLAGS += -fno-lto
if SANITIZED
# Optimizing with sanitizers is slow, and only these folders of the tool move data.
src/cli/%.lo benchmarks/%.o: override CXXFLAGS += $(if $(filter src/cli/bench/% src/cli/net/%,$@),,-O0)
endif

bin_PROGRAMS =
lib_LTLIBRARIES =
check_PROGRAMS =
check_LIBRARIES =
check_LTLIBRARIES =
dist_check_SCRIPTS =
dist_check_DATA =
TESTS =
THREADED_TESTS =
THREADED_DRIVERS =
CLEANFILES =
EXTRA_DIST = .ci .clang-format .clang-tidy CHANGELOG.md CONTRIBUTING.md LICENSE docs scripts tests/install tests/verbs \
  $(addprefix debian/,changelog clean control copyright libnccl-net-weft.install libnccl-net-weft.triggers rules \
    source/format weft.docs weft.install)

noinst_HEADERS = \
  include/nccl/collnet.h \
  include/nccl/net.h \
  include/nccl/properties.h \
  include/nccl/tuner.h \
  include/nccl/types.h \
  include/weft/collective.h \
  include/weft/interface.h \
  include/weft/status.h \
  include/weft/transport.h

noinst_LTLIBRARIES = libweft.la
libweft_la_SOURCES =
libweft_la_LIBADD = $(HWLOC_LIBS)

include src/base/Makefile.inc
include src/fabric/Makefile.inc
include src/stats/Makefile.inc
include src/topo/Makefile.inc
include src/reduce/Makefile.inc
include src/ofi/Makefile.inc
include src/gpu/Makefile.inc
include src/host/Makefile.inc
include src/link/Makefile.inc
include src/match/Makefile.inc
include src/rdma/Makefile.inc
include src/sendrecv/Makefile.inc
include src/coll/Makefile.inc
include src/plugin/Makefile.inc
include src/abi/Makefile.inc
include src/cli/Makefile.inc
include benchmarks/Makefile.inc
include contrib/Makefile.inc

TEST_EXTENSIONS = .test
AM_TESTS_ENVIRONMENT = export top_srcdir='$(abs_top_srcdir)' top_builddir='$(abs_top_builddir)' \
  LSAN_OPTIONS='suppressions=$(abs_top_srcdir)/tests/lsan.supp:print_suppressions=0';
dist_check_DATA += tests/lsan.supp

if CAN_TEST
include tests/oracle/Makefile.inc
include tests/unit/Makefile.inc
include tests/sim/Makefile.inc
include tests/fuzz/Makefile.inc
include tests/fake_gpu/Makefile.inc
include tests/functional/Makefile.inc
include tests/standin/Makefile.inc
include tests/cli/Makefile.inc
include tests/gpu/Makefile.inc
else
check-local:
	@echo "The tests need these Debian packages:$(MISSING_FOR_TESTS). Install them and run configure again." >&2; exit 1
endif

# Builds what `make check` needs, and runs nothing.
test-programs: all-am $(check_PROGRAMS) $(check_LTLIBRARIES)

# Builds and runs THREADED_TESTS alone.
threaded-test-programs: $(lib_LTLIBRARIES) $(THREADED_DRIVERS) $(THREADED_TESTS)
check-threaded: threaded-test-programs
	$(MAKE) $(AM_MAKEFLAGS) check-TESTS TESTS='$(THREADED_TESTS)' check_PROGRAMS= check_LIBRARIES= check_LTLIBRARIES=

installcheck-local:
	$(top_srcdir)/tests/install/run '$(DESTDIR)$(bindir)' '$(DESTDIR)$(libdir)'

dist-hook:
	@grep -qx 'Version: *$(VERSION)' $(distdir)/contrib/weft.spec && \
	  head -n 1 $(distdir)/debian/changelog | grep -qF 'weft ($(VERSION))' || \
	  { echo "contrib/weft.spec and debian/changelog must name version $(VERSION)." >&2; exit 1; }

# For tools that parse the sources, such as clang-tidy.
print-compile-flags:
	@echo $(DEFS) $(WEFT_CXXFLAGS) $(foreach name,$(filter %_CPPFLAGS,$(.VARIABLES)),$($(name)))

.PHONY: test-programs threaded-test-programs check-threaded print-compile-flags fuzzers
