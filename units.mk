# configure installs this as GNUmakefile. It compiles the files that a program or library has in one folder as a single
# unit. Most of the time for a file goes into the standard headers, so this builds three times faster, and calls within
# a layer can be inlined. Private names must therefore differ within a folder. `make -f Makefile` does without it.

products := $(filter-out am_% nodist_% dist_%,$(shell sed -n 's/^\([a-z_0-9]*\)_OBJECTS =.*/\1/p' Makefile))

files_of = $(filter %.cc,$($1_SOURCES))
files_in = $(foreach file,$(call files_of,$1),$(if $(filter $2,$(dir $(file))),$(file)))
units_of = $(foreach folder,$(sort $(dir $(call files_of,$1))),$(folder)$1.$(notdir $(folder:/=)).unit)
objects_of = $(addsuffix $(if $(filter %_la,$1),.lo,.o),$(call units_of,$1))
is_joined = $(word 2,$(call files_of,$1))

# Make reads a rule's prerequisites at once, so this comes before the rules.
$(foreach name,$(products),$(eval override $(name)_OBJECTS = \
  $$(if $$(call is_joined,$(name)),$$(call objects_of,$(name)),$$(am_$(name)_OBJECTS))))

include Makefile

# text.cc decides how fmt is included, so it comes first.
in_order = $(filter %/text.cc,$1) $(filter-out %/text.cc,$1)

define unit_rules
$(call objects_of,$1): AM_CPPFLAGS := $$(or $$($1_CPPFLAGS),$$(AM_CPPFLAGS))
$(call objects_of,$1): AM_CXXFLAGS := $$(or $$($1_CXXFLAGS),$$(AM_CXXFLAGS))
$(addsuffix .cc,$(call units_of,$1)): Makefile
	@mkdir -p $$(@D)/$$(DEPDIR)
	@printf '#include "$$(top_srcdir)/%s"\n' $$(call in_order,$$(call files_in,$1,$$(@D)/)) >$$@.new
	@if cmp -s $$@.new $$@; then rm $$@.new; else mv $$@.new $$@; fi
endef

joined := $(foreach name,$(products),$(if $(call is_joined,$(name)),$(name)))
$(foreach name,$(joined),$(eval $(call unit_rules,$(name))))

units := $(foreach name,$(joined),$(call units_of,$(name)))
unit_dependencies := $(wildcard $(foreach unit,$(units),$(dir $(unit))$(DEPDIR)/$(notdir $(unit)).P*))
-include $(unit_dependencies)
CLEANFILES += $(addsuffix .cc,$(units)) $(unit_dependencies)
