# As the GNUmakefile of a clang++ build, this makes it use prelude.h, precompiled once per optimization level.

include Makefile

prelude-O%.pch: $(top_srcdir)/.ci/prelude.h
	$(AM_V_GEN)$(CXX) $(AM_CXXFLAGS) $(CXXFLAGS) -O$* -fpch-instantiate-templates -x c++-header $< -o $@

CPPFLAGS += -include-pch prelude$(lastword $(filter -O%,$(CXXFLAGS))).pch

# Optimizing CLI11 and nlohmann-json with sanitizers takes as long as twenty other files.
%command_line.lo %json.lo: override CXXFLAGS += -O0

$(foreach name,$(filter %_OBJECTS,$(.VARIABLES)),$($(name))): | prelude-O0.pch prelude-O1.pch
