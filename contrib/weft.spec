# Build from a release with: rpmbuild -tb weft-VERSION.tar.gz
# To pass options to configure, add for example: --define 'configure_flags --with-libfabric=/opt/amazon/efa'

# A libfabric that is older than the headers may lack their symbol versions.
%global libfabric_version %((pkg-config --modversion libfabric 2>/dev/null || echo 1.17) | cut -d. -f1,2)
%{!?_unitdir: %global _unitdir %{_prefix}/lib/systemd/system}

Name:           weft
Version:        0.2.0
Release:        1%{?dist}
Summary:        Tool and aggregator for the Weft NCCL plugin
License:        Apache-2.0
Source0:        %{name}-%{version}.tar.gz
ExclusiveArch:  x86_64 aarch64

BuildRequires:  gcc-c++
BuildRequires:  make
BuildRequires:  pkgconfig(hwloc) >= 2.0
BuildRequires:  pkgconfig(libevent_extra)
BuildRequires:  pkgconfig(libfabric) >= 1.17
BuildRequires:  pkgconfig(libibverbs)
BuildRequires:  cli11-devel
BuildRequires:  expected-devel
BuildRequires:  fmt-devel
BuildRequires:  json-devel
BuildRequires:  systemd-rpm-macros
Requires:       libnccl-net-weft%{?_isa} = %{version}-%{release}

%description
Weft moves data between GPU hosts over all of their fastest NICs, carries on
when a link dies, and reports a dead peer instead of hanging.

This package holds the weft tool, which examines a host, checks and measures a
cluster's links, and runs the aggregators that reduce in the network.

%package -n libnccl-net-weft
Summary:        Network plugin for NCCL and RCCL over libfabric
# The plugin opens libfabric at run time, so the dependency scanner does not see it.
Requires:       libfabric%{?_isa} >= %{libfabric_version}

%description -n libnccl-net-weft
Weft moves data between GPU hosts over all of their fastest NICs, carries on
when a link dies, and reports a dead peer instead of hanging.

This package holds the plugin. A job turns it on with NCCL_NET_PLUGIN=weft.

%prep
%autosetup

%build
%configure --docdir=%{_docdir}/%{name} %{?configure_flags}
%make_build

%install
%make_install systemdunitdir=%{_unitdir}
cp --parents README.md CHANGELOG.md CONTRIBUTING.md docs/*.md docs/speed.* %{buildroot}%{_docdir}/%{name}

# "make check" needs Catch2, MPI and network namespaces. What was installed is tried instead.
%check
tests/install/run %{buildroot}%{_bindir} %{buildroot}%{_libdir}

# An aggregator is not restarted, since jobs should not lose it to an upgrade.
%post
%{?systemd_post:%systemd_post weft-aggregator.service weft-stats.service}

%preun
%{?systemd_preun:%systemd_preun weft-aggregator.service weft-stats.service}

%files
%{_bindir}/weft
%{_datadir}/bash-completion/completions/weft
%{_mandir}/man1/weft.1*
%{_unitdir}/weft-aggregator.service
%{_unitdir}/weft-stats.service
%doc %{_docdir}/%{name}

%files -n libnccl-net-weft
%license LICENSE
%{_libdir}/lib?ccl-net*.so

%changelog
* Wed Dec 30 2026 Weft maintainers <weft@example.invalid> - 0.2.0-1
- See CHANGELOG.md.

* Fri Dec 25 2026 Weft maintainers <weft@example.invalid> - 0.1.0-1
- First release.
