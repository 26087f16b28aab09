# As the GNUmakefile of a clang++ build, this makes it quicker in two ways: it uses prelude.h, precompiled once per
# optimization level, and compiles each folder of the library as one file.

library_folders = $(sort $(patsubst src/%/,%,$(dir $(filter %.cc,$(libweft_la_SOURCES)))))
override libweft_la_OBJECTS = $(library_folders:%=whole-%.lo)

include Makefile

# text.cc decides how fmt is included, so it comes first.
$(library_folders:%=whole-%.cc): whole-%.cc: Makefile
	$(AM_V_GEN)mkdir -p $(DEPDIR) && \
	  printf '#include "%s"\n' $(patsubst src/%,%,$(call text_first,$(filter src/$*/%.cc,$(libweft_la_SOURCES)))) >$@
text_first = $(filter %/text.cc,$1) $(filter-out %/text.cc,$1)
-include $(wildcard $(DEPDIR)/whole-*.Plo)

prelude-O%.pch: $(top_srcdir)/.ci/prelude.h
	$(AM_V_GEN)$(CXX) $(AM_CXXFLAGS) $(CXXFLAGS) -O$* -fpch-instantiate-templates -x c++-header $< -o $@

CPPFLAGS += -include-pch prelude$(lastword $(filter -O%,$(CXXFLAGS))).pch

# Optimizing CLI11 and nlohmann-json with sanitizers takes as long as twenty other files.
%command_line.lo %json.lo: override CXXFLAGS += -O0

$(foreach name,$(filter %_OBJECTS,$(.VARIABLES)),$($(name))): | prelude-O0.pch prelude-O1.pch
