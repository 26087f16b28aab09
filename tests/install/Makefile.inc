# tests/install/tarball runs this, so it builds without the packages that `make check` needs.
EXTRA_PROGRAMS += tests/install/pci-tree
CLEANFILES += tests/install/pci-tree
tests_install_pci_tree_SOURCES = tests/install/pci_tree.cc
tests_install_pci_tree_LDADD = libweft.la

EXTRA_DIST += tests/install/configure.test tests/install/run tests/install/tarball
