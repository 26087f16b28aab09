# As the GNUmakefile of a build against other libfabric headers, this compiles only what includes them, a folder at a
# time. All other objects come from the finished build in the folder BASE.

base_objects = $(or $(notdir $(wildcard $(BASE)/whole-*.lo)),$(am_libweft_la_OBJECTS))
override libweft_la_OBJECTS = whole-ofi.lo $(addprefix $(BASE)/,$(filter-out whole-ofi.lo src/ofi/%,$(base_objects)))
override libnccl_net_weft_la_OBJECTS = $(addprefix $(BASE)/,$(am_libnccl_net_weft_la_OBJECTS))
override tests_standin_libstandin_fi_la_OBJECTS = whole-standin.lo

include Makefile

whole-ofi.cc: sources = $(patsubst src/%,%,$(filter src/ofi/%.cc,$(libweft_la_SOURCES)))
whole-standin.cc: sources = $(patsubst tests/%,%,$(filter %.cc,$(tests_standin_libstandin_fi_la_SOURCES)))
whole-ofi.cc whole-standin.cc: Makefile
	$(AM_V_GEN)mkdir -p $(DEPDIR) && printf '#include "%s"\n' $(sources) >$@
-include $(wildcard $(DEPDIR)/whole-*.Plo)
