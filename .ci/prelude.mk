# As the GNUmakefile of a clang++ build, this makes it use prelude.h, precompiled once per optimization level.

include Makefile

prelude-O%.pch: $(top_srcdir)/.ci/prelude.h
	$(AM_V_GEN)$(CXX) $(AM_CXXFLAGS) $(CXXFLAGS) -O$* -fpch-instantiate-templates -x c++-header $< -o $@

CPPFLAGS += -include-pch prelude$(lastword $(filter -O%,$(CXXFLAGS))).pch

$(foreach name,$(filter %_OBJECTS,$(.VARIABLES)),$($(name))): | prelude-O0.pch prelude-O1.pch
