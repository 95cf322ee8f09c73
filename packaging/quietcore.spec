# For EL9 with CRB and EPEL. --with nats and --with collectd need headers that it lacks.
%bcond_with nats
%bcond_with collectd
%{!?_unitdir:%global _unitdir /usr/lib/systemd/system}

Name:           quietcore
Version:        0.1.0
Release:        1%{?dist}
Summary:        Find what disturbs a machine's CPU cores
License:        MIT
Source0:        %{name}-%{version}.tar.gz
ExclusiveArch:  x86_64 aarch64

BuildRequires:  gcc meson python3 systemd-rpm-macros uthash-devel libpfm-devel
BuildRequires:  pkgconfig(json-c) pkgconfig(libtraceevent) pkgconfig(libpcre2-8) pkgconfig(zlib)
BuildRequires:  pkgconfig(libcurl) pkgconfig(libmicrohttpd) pkgconfig(sqlite3) pkgconfig(ncursesw)
BuildRequires:  clang pkgconfig(libbpf) >= 1.0 pkgconfig(libdw)
# The program loads these on demand.
Requires:       libbpf.so.1()(64bit) libdw.so.1()(64bit) libstdc++.so.6()(64bit)
Requires:       libcurl.so.4()(64bit) libmicrohttpd.so.12()(64bit) libsqlite3.so.0()(64bit)
%if %{with nats}
BuildRequires:  pkgconfig(libnats)
Requires:       cnats
%endif
# For the unit's reload.
Requires:       /usr/bin/kill
Suggests:       perf

%description
quietcore names the thread, interrupt or firmware that took a core's time, and
gives the command that stops it. Its agent collects OS noise, perf counters,
power, cache use and host metrics without interrupting isolated cores.

%prep
%setup -q

%build
%{?set_build_flags}
meson setup build --buildtype=plain --prefix=%{_prefix} --sysconfdir=%{_sysconfdir} \
    -Dunit_dir=%{_unitdir} -Dauto_features=enabled \
    %{!?with_nats:-Dnats=disabled} %{!?with_collectd:-Dcollectd=disabled}
meson compile -C build

%install
DESTDIR=%{buildroot} meson install -C build --no-rebuild
install -D -m 600 examples/node.json %{buildroot}%{_sysconfdir}/quietcore/config.json

%post
%{?systemd_post:%systemd_post quietcore.service}

%preun
%{?systemd_preun:%systemd_preun quietcore.service}

%postun
%{?systemd_postun_with_restart:%systemd_postun_with_restart quietcore.service}

%files
%license LICENSE
%{_bindir}/quietcore
%{_unitdir}/quietcore.service
%dir %{_sysconfdir}/quietcore
%config(noreplace) %{_sysconfdir}/quietcore/config.json
%{_datadir}/quietcore
%{_docdir}/quietcore
%{_datadir}/bash-completion
%{_datadir}/zsh
%{_mandir}/man1/quietcore*.1*
%if %{with collectd}
%{_prefix}/lib/quietcore
%endif

%changelog
* Fri Dec 25 2026 The quietcore authors - 0.1.0-1
- First release.
