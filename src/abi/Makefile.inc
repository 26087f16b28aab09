lib_LTLIBRARIES += libnccl-net-weft.la
nodist_libnccl_net_weft_la_SOURCES = src/abi/abi.unit.cc
libnccl_net_weft_la_CPPFLAGS = $(AM_CPPFLAGS) $(CUDA_CPPFLAGS)
libnccl_net_weft_la_LIBADD = libweft.la
EXTRA_libnccl_net_weft_la_DEPENDENCIES = src/abi/exports.map
EXTRA_DIST += src/abi/exports.map

# NCCL unloads plugins without telling them, which threads and exit handlers would not survive: hence nodelete.
libnccl_net_weft_la_LDFLAGS = -module -avoid-version -shared \
  -Wl,--version-script=$(top_srcdir)/src/abi/exports.map -Wl,-z,nodelete -Wl,-Bsymbolic
if !SANITIZED
# A sanitizer's runtime comes with the program, so only other builds can insist on having every symbol.
libnccl_net_weft_la_LDFLAGS += -Wl,-z,defs
endif

# Other names of the same library.
plugin_aliases = librccl-net-weft.so
if COMPAT_NAMES
plugin_aliases += libnccl-net.so libnccl-net-ofi.so librccl-net.so librccl-net-ofi.so
endif

# Nothing links to a plugin.
install-exec-hook:
	rm -f '$(DESTDIR)$(libdir)/libnccl-net-weft.la'
	for name in $(plugin_aliases); do ln -sf libnccl-net-weft.so '$(DESTDIR)$(libdir)/'$$name || exit; done

# A name that another plugin has taken since is left to it.
uninstall-local:
	rm -f '$(DESTDIR)$(libdir)/libnccl-net-weft.so'
	for name in $(plugin_aliases); do \
	  alias='$(DESTDIR)$(libdir)/'$$name; \
	  [ "$$(readlink "$$alias")" != libnccl-net-weft.so ] || rm -f "$$alias"; \
	done
