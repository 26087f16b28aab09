dist_man1_MANS = docs/weft.1

examplesdir = $(docdir)/examples
dist_examples_DATA = contrib/Dockerfile contrib/aggregators.sbatch contrib/weft-alerts.yml \
  contrib/weft-stats-daemonset.yaml

# Under lib whatever libdir is, since that is where systemd looks.
systemdunitdir = $(prefix)/lib/systemd/system
completionsdir = $(datadir)/bash-completion/completions
systemd_units = weft-aggregator.service weft-stats.service
EXTRA_DIST += contrib/weft-aggregator.service contrib/weft-stats.service contrib/weft.bash contrib/weft.spec

# A unit names the program by its full path, which is final only now.
install-data-local:
	$(MKDIR_P) '$(DESTDIR)$(systemdunitdir)'
	for unit in $(systemd_units); do \
	  sed 's|/usr/local/bin/|$(bindir)/|' $(srcdir)/contrib/$$unit >'$(DESTDIR)$(systemdunitdir)'/$$unit && \
	  chmod 644 '$(DESTDIR)$(systemdunitdir)'/$$unit || exit; \
	done
	$(MKDIR_P) '$(DESTDIR)$(completionsdir)'
	$(INSTALL_DATA) $(srcdir)/contrib/weft.bash '$(DESTDIR)$(completionsdir)/weft'

uninstall-hook:
	rm -f $(systemd_units:%='$(DESTDIR)$(systemdunitdir)/%') '$(DESTDIR)$(completionsdir)/weft'
