# One make for the whole tree. Each folder has a fragment, Makefile.inc, whose paths start at the top.
#
# The files of a folder are compiled as one unit, FOLDER/NAME.unit.cc, which is generated and only includes them. Most
# of the time for a file goes into the standard headers, so this builds three times faster, and calls within a layer
# can be inlined. Private names must therefore differ within a unit. A new file needs no entry anywhere.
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
EXTRA_PROGRAMS =
EXTRA_LTLIBRARIES =
check_PROGRAMS =
check_LIBRARIES =
check_LTLIBRARIES =
dist_check_SCRIPTS =
dist_check_DATA =
TESTS =
THREADED_TESTS =
THREADED_DRIVERS =
CLEANFILES =
EXTRA_DIST = .ci .clang-format .clang-tidy CHANGELOG.md CONTRIBUTING.md LICENSE docs scripts tests/verbs \
  $(addprefix debian/,changelog clean control copyright libnccl-net-weft.install libnccl-net-weft.triggers rules \
    source/format weft.docs weft.install)

EXTRA_DIST += $(shell find $(addprefix $(top_srcdir)/,include src tests) -name '*.h' -o -name '*.cc' ! -name '*.unit.cc')

# Behind the plugin, the tool and the tests.
noinst_LTLIBRARIES = libweft.la
libweft_la_LIBADD = $(HWLOC_LIBS)
nodist_libweft_la_SOURCES = \
  src/base/base.unit.cc \
  src/coll/coll.unit.cc \
  src/fabric/fabric.unit.cc \
  src/gpu/gpu.unit.cc \
  src/gpudirect/gpudirect.unit.cc \
  src/host/host.unit.cc \
  src/link/link.unit.cc \
  src/ofi/ofi.unit.cc \
  src/p2p/p2p.unit.cc \
  src/pack/pack.unit.cc \
  src/plugin/plugin.unit.cc \
  src/rdma/rdma.unit.cc \
  src/reduce/reduce.unit.cc \
  src/rma/rma.unit.cc \
  src/sendrecv/sendrecv.unit.cc \
  src/stats/stats.unit.cc \
  src/stripe/stripe.unit.cc \
  src/topo/topo.unit.cc \
  version.cc
src/coll/coll.unit.cc src/link/link.unit.cc: unit_parts += $(@D)/*/*.cc

# The commit tells builds of one version apart. It has a file to itself, so that a new one compiles nothing else.
# Sources from `make dist` have it in .commit.
commit = $(shell cd $(top_srcdir) && { cat .commit || { test -e .git && git rev-parse --short=7 HEAD; }; } 2>/dev/null)
version_text = printf '\043include "base/version.h"\nstd::string_view weft::base::version() { return "%s"; }\n' \
  '$(VERSION)$(addprefix +g,$(commit))'
CLEANFILES += version.cc
version.cc: FORCE
	@$(version_text) | cmp -s - $@ || $(version_text) >$@

# The protocols again, with their invariants asserted. The simulator links this ahead of libweft.la.
# A build with sanitizers asserts everywhere.
libweft_checked_la_CPPFLAGS = $(AM_CPPFLAGS) -DWEFT_ASSERTIONS
nodist_libweft_checked_la_SOURCES = src/coll/coll.unit.cc src/gpudirect/gpudirect.unit.cc src/link/link.unit.cc \
  src/p2p/p2p.unit.cc src/rdma/rdma.unit.cc src/rma/rma.unit.cc src/sendrecv/sendrecv.unit.cc \
  src/stripe/stripe.unit.cc
if SANITIZED
AM_CPPFLAGS += -DWEFT_ASSERTIONS
CHECKED_LIBS = libweft.la
else
check_LTLIBRARIES += libweft_checked.la
CHECKED_LIBS = libweft_checked.la libweft.la
endif

include src/abi/Makefile.inc
include src/cli/Makefile.inc
include benchmarks/Makefile.inc
include contrib/Makefile.inc
include tests/functional/hosts/Makefile.inc
include tests/install/Makefile.inc

TEST_EXTENSIONS = .test
# LeakSanitizer can misjudge where a loaded library's thread-local storage lies, and then crashes at exit.
AM_TESTS_ENVIRONMENT = export top_srcdir='$(abs_top_srcdir)' top_builddir='$(abs_top_builddir)' \
  LSAN_OPTIONS='suppressions=$(abs_top_srcdir)/tests/lsan.supp:print_suppressions=0:intercept_tls_get_addr=0';
dist_check_DATA += tests/lsan.supp

if CAN_TEST
include tests/oracle/Makefile.inc
include tests/unit/Makefile.inc
include tests/sim/Makefile.inc
include tests/fuzz/Makefile.inc
include tests/fake_gpu/Makefile.inc
include tests/functional/Makefile.inc
include tests/standin/Makefile.inc
include tests/efa/Makefile.inc
include tests/cli/Makefile.inc
include tests/gpu/Makefile.inc
if !SANITIZED
TESTS += tests/install/configure.test
endif
else
check-local:
	@echo "The tests need these Debian packages:$(MISSING_FOR_TESTS). Install them and run configure again." >&2; exit 1
endif

# A unit may set these two for itself. text.cc decides how fmt is included, so it comes first.
unit_parts = $(@D)/*.cc
unit_except =
unit_files = $(filter-out %.unit.cc $(addprefix %,$(unit_except)),$(sort $(wildcard $(unit_parts:%=$(top_srcdir)/%))))
unit_text = printf '\043include "%s"\n' $(filter %/text.cc,$(unit_files)) $(filter-out %/text.cc,$(unit_files))
units = $(sort $(filter %.unit.cc,$(SOURCES)))
CLEANFILES += $(units)
$(units): %.unit.cc: FORCE
	@$(unit_text) | cmp -s - $@ || { $(MKDIR_P) $(@D) && $(unit_text) >$@; }
FORCE:

# Builds what `make check` needs, and the benchmarks, and runs nothing.
test-programs: benchmarks $(check_PROGRAMS) $(check_LTLIBRARIES)

# Builds and runs THREADED_TESTS alone.
threaded-test-programs: $(lib_LTLIBRARIES) $(THREADED_DRIVERS) $(THREADED_TESTS)
check-threaded: threaded-test-programs
	$(MAKE) $(AM_MAKEFLAGS) check-TESTS TESTS='$(THREADED_TESTS)' check_PROGRAMS= check_LIBRARIES= check_LTLIBRARIES=

installcheck-local:
	$(top_srcdir)/tests/install/run '$(DESTDIR)$(bindir)' '$(DESTDIR)$(libdir)'

dist-hook:
	echo '$(commit)' >$(distdir)/.commit
	@grep -qx 'Version: *$(VERSION)' $(distdir)/contrib/weft.spec && \
	  head -n 1 $(distdir)/debian/changelog | grep -qF 'weft ($(VERSION))' || \
	  { echo "contrib/weft.spec and debian/changelog must name version $(VERSION)." >&2; exit 1; }

# For tools that parse the sources, such as clang-tidy.
print-compile-flags:
	@echo $(DEFS) $(WEFT_CXXFLAGS) $(foreach name,$(filter %_CPPFLAGS,$(.VARIABLES)),$($(name)))

.PHONY: test-programs threaded-test-programs check-threaded print-compile-flags fuzzers benchmarks standin FORCE
