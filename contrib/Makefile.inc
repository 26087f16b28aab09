dist_man1_MANS = docs/weft.1

examplesdir = $(docdir)/examples
dist_examples_DATA = contrib/aggregators.sbatch
dist_examples_DATA += contrib/Dockerfile

# Under lib whatever libdir is, since that is where systemd looks.
systemdunitdir = $(prefix)/lib/systemd/system
completionsdir = $(datadir)/bash-completion/completions
EXTRA_DIST += contrib/weft-aggregator.service contrib/weft.bash contrib/weft.spec

# The unit names the program by its full path, which is final only now.
install-data-local:
	$(MKDIR_P) '$(DESTDIR)$(systemdunitdir)'
	sed 's|/usr/local/bin/|$(bindir)/|' $(srcdir)/contrib/weft-aggregator.service \
	  >'$(DESTDIR)$(systemdunitdir)/weft-aggregator.service'
	chmod 644 '$(DESTDIR)$(systemdunitdir)/weft-aggregator.service'
	$(MKDIR_P) '$(DESTDIR)$(completionsdir)'
	$(INSTALL_DATA) $(srcdir)/contrib/weft.bash '$(DESTDIR)$(completionsdir)/weft'

uninstall-hook:
	rm -f '$(DESTDIR)$(systemdunitdir)/weft-aggregator.service' '$(DESTDIR)$(completionsdir)/weft'
