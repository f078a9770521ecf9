# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
%bcond_without check
%bcond_without libfabric

# RHEL 8's own compiler knows no C++20, and its libbpf is older than 1.0. It has pyverbs only for
# its Python 3.6, which is too old for our package and our tests.
%if 0%{?rhel} == 8
%global toolset gcc-toolset-12
%global test_python python3.11
%bcond_with bpf
%bcond_with python
%else
%global test_python python3
%bcond_without bpf
%bcond_without python
%endif

# Plugins, adapters and the Python module are loaded by path: nothing links to them.
%global __provides_exclude_from ^%{_libdir}/(libibverbs-ext|python3[^/]*)/.*\\.so$
%global module_source %{_usrsrc}/ummunotify-%{version}
%global common_description %{expand:
This project adds third-party extensions to libibverbs, and a cache of RDMA
memory registrations that the kernel tells when memory is unmapped.}

Name:           verbs-ext
Version:        1.2.0
Release:        1%{?dist}
Summary:        Third-party extensions for libibverbs
License:        GPL-2.0-only OR BSD-2-Clause
# scripts/package makes this from the files that git tracks.
Source:         %{name}-%{version}.tar.gz

BuildRequires:  boost-devel
BuildRequires:  cli11-devel
BuildRequires:  cli11-static
BuildRequires:  cmake >= 3.18
BuildRequires:  %{?toolset:%{toolset}-}gcc
BuildRequires:  %{?toolset:%{toolset}-}gcc-c++
BuildRequires:  json-devel
BuildRequires:  json-static
BuildRequires:  libstdc++-static
BuildRequires:  ninja-build
BuildRequires:  pandoc
BuildRequires:  pkgconfig(libibumad)
BuildRequires:  pkgconfig(libibverbs)
BuildRequires:  systemd-rpm-macros
%if %{with bpf}
BuildRequires:  clang
BuildRequires:  pkgconfig(libbpf) >= 1.0
%endif
%if %{with libfabric}
BuildRequires:  pkgconfig(libfabric) >= 1.13
%endif
%if %{with python}
BuildRequires:  python3-devel
%endif
%if %{with check}
BuildRequires:  %{test_python}
BuildRequires:  glibc-static
BuildRequires:  jemalloc
BuildRequires:  libseccomp
BuildRequires:  tcl
BuildRequires:  pkgconfig(cmocka)
BuildRequires:  pkgconfig(librdmacm)
BuildRequires:  pkgconfig(liburing)
%if %{with python}
BuildRequires:  python3-numpy
BuildRequires:  python3-pyverbs
%endif
%endif

%description %{common_description}

%package -n libibverbs-ext
Summary:        Third-party extensions for libibverbs
Suggests:       ummunotify-dkms

%description -n libibverbs-ext %{common_description}

This package contains the shared library and its plugins: the cache, its source
of CUDA memory, the one that reports changes of the address space, and the one
that delivers the notices of an InfiniBand subnet administrator.

%package -n libibverbs-ext-devel
Summary:        Development files for libibverbs-ext
Requires:       libibverbs-ext%{?_isa} = %{version}-%{release}

%description -n libibverbs-ext-devel %{common_description}

This package contains the headers, manual pages and examples for using or
writing an extension, and the files for pkg-config and CMake.

%package tools
Summary:        The vext command, and adapters for existing programs
Requires:       libibverbs-ext%{?_isa} = %{version}-%{release}
%if %{with libfabric}
Requires:       libvext-libfabric%{?_isa} = %{version}-%{release}
%endif
# It is loaded when a command needs it.
Requires:       libibverbs%{?_isa}

%description tools %{common_description}

This package contains the vext command, which lists extensions, checks a
machine and shows the statistics of running caches, and the adapters that
bring the extensions to programs that were not written for them.

%if %{with bpf}
%package bpf
Summary:        Mapping counter that spares the cache a system call

%description bpf %{common_description}

This package contains a command and a service that load a BPF program, with
which a hit in the cache needs no system call and no kernel module.
%endif

%package notices
Summary:        Daemon that shares the notices of an InfiniBand subnet
Requires:       systemd-udev
Requires(post): systemd
Requires(post): systemd-udev

%description notices %{common_description}

This package contains a daemon and its service, which share the notices of an
InfiniBand subnet administrator among unprivileged programs.

%if %{with libfabric}
%package -n libvext-libfabric
Summary:        Memory monitor for libfabric
Requires:       libibverbs-ext%{?_isa} = %{version}-%{release}

%description -n libvext-libfabric %{common_description}

This package contains the shared library that gives the same notifications
to the registration cache of libfabric.

%package -n libvext-libfabric-devel
Summary:        Development files for libvext-libfabric
Requires:       libibverbs-ext-devel%{?_isa} = %{version}-%{release}
Requires:       libvext-libfabric%{?_isa} = %{version}-%{release}

%description -n libvext-libfabric-devel %{common_description}

This package contains the header and the pkg-config file of the library that
gives the same notifications to the registration cache of libfabric.
%endif

%if %{with python}
%package -n python3-pyverbs-ext
Summary:        Python bindings for libibverbs-ext
Requires:       libibverbs-ext%{?_isa} = %{version}-%{release}
Requires:       python3-pyverbs%{?_isa}

%description -n python3-pyverbs-ext %{common_description}

This package contains pyverbs_ext, which offers them to users of pyverbs.
%endif

%package -n ummunotify-dkms
Summary:        Kernel module that gives MMU notifications to user space
BuildArch:      noarch
Requires:       dkms
Requires:       systemd-udev
Requires(post): dkms
Requires(preun): dkms

%description -n ummunotify-dkms
The ummunotify module tells a process when the pages behind its addresses may
have been replaced. With it, the registration cache of verbs-ext covers all
ordinary memory, and a hit needs no system call.

This package has DKMS build the module, loads it at boot, and lets every user
open its device.

%prep
%autosetup
# Without examples/CMakeLists.txt, which works only inside the source tree.
mkdir -p shipped/examples
cp -a examples/*.[ch] examples/engine examples/plugin shipped/examples

%build
%{?toolset:. /opt/rh/%{toolset}/enable}
%cmake -G Ninja \
    -DBUILD_TESTING=%{?with_check:ON}%{!?with_check:OFF} \
    -DCMAKE_SKIP_INSTALL_RPATH=ON \
    -DVEXT_BUILD_BPF=%{?with_bpf:ON}%{!?with_bpf:OFF} \
    -DVEXT_SYSTEMD_UNIT_DIR=%{_unitdir} \
    -DCMAKE_INSTALL_SBINDIR=%{_sbindir} \
    -DVEXT_BUILD_MAN=ON \
    -DVEXT_BUILD_NOTICED=ON \
    -DVEXT_BUILD_PYTHON=%{?with_python:ON}%{!?with_python:OFF} \
    %{?with_python:-DVEXT_PYTHON_INSTALL_DIR=%{python3_sitearch}} \
    -DVEXT_BUILD_TOOL=ON \
    -DVEXT_TOOLS_PYTHON=%{_bindir}/%{test_python}
%cmake_build

%install
%cmake_install
%if %{without libfabric}
# CMake builds the monitor wherever it finds a libfabric that is new enough.
find %{buildroot} -name '*vext[-_]libfabric*' -delete
%endif
install -Dpm 644 -t %{buildroot}%{module_source} kernel/Kbuild kernel/*.[ch]
install -Dpm 644 -t %{buildroot}%{module_source}/include/linux kernel-uapi/linux/*.h
sed 's/#MODULE_VERSION#/%{version}/' kernel/dkms.conf.in >%{buildroot}%{module_source}/dkms.conf
install -Dpm 644 -t %{buildroot}%{_udevrulesdir} kernel/60-ummunotify.rules
install -Dpm 644 -t %{buildroot}%{_modulesloaddir} kernel/modules-load.d/ummunotify.conf

%check
%if %{with check}
# The guest's tests download a kernel. Those left out by name check the sources, not this build.
%ctest -L '^native$' -E '^(abi-|docs|install-)' --no-tests=error
%endif

# A scriptlet must not fail. So it says when the module does not build, and DKMS tries again at boot.
%post -n ummunotify-dkms
dkms add -q -m ummunotify -v %{version} --rpm_safe_upgrade || :
dkms install -m ummunotify -v %{version} ||
    echo "ummunotify-dkms: the module was not built. Install kernel-devel, and run: dkms autoinstall" >&2

%preun -n ummunotify-dkms
dkms remove -q -m ummunotify -v %{version} --all --rpm_safe_upgrade || :

%if %{with bpf}
%post bpf
%systemd_post vext-bpf.service

%preun bpf
%systemd_preun vext-bpf.service
%endif

%post notices
systemd-sysusers vext-noticed.conf || :
udevadm control --reload && udevadm trigger --subsystem-match=infiniband_mad || :
%systemd_post vext-noticed.socket vext-noticed.service

%preun notices
%systemd_preun vext-noticed.socket vext-noticed.service

%postun notices
%systemd_postun_with_restart vext-noticed.service

%files -n libibverbs-ext
%license COPYING.md COPYING.BSD COPYING.GPL2
%doc README.md CHANGELOG.md
%{_libdir}/libibverbs-ext.so.1*
%dir %{_libdir}/libibverbs-ext
%{_libdir}/libibverbs-ext/*.so

%files -n libibverbs-ext-devel
%doc docs shipped/examples
%{_includedir}/infiniband/verbs_ext*.h
%{_includedir}/infiniband/vext_cuda_memory.h
%{_includedir}/infiniband/vext_m*.h
%{_includedir}/infiniband/vext_m*.hpp
%{_includedir}/infiniband/vext_sa_notice.h
%{_includedir}/linux/ummunotify.h
%dir %{_libdir}/cmake
%{_libdir}/cmake/ibverbs-ext/
%{_libdir}/libibverbs-ext.so
%{_libdir}/pkgconfig/libibverbs-ext.pc
%{_mandir}/man3/ibv_*.3*
%{_mandir}/man3/vext_m*.3*
%{_mandir}/man3/vext_sa_*.3*
%{_mandir}/man7/*.7*

%files tools
%{_bindir}/vext
%{_datadir}/verbs-ext/
%{_libdir}/libibverbs-ext/adapters/
%{_mandir}/man1/vext*.1*

%if %{with bpf}
%files bpf
%license COPYING.md COPYING.BSD COPYING.GPL2
%{_sbindir}/vext-bpf
%{_unitdir}/vext-bpf.service
%{_mandir}/man8/vext-bpf.8*
%endif

%files notices
%license COPYING.md COPYING.BSD COPYING.GPL2
%doc docs/notices.md
%{_sbindir}/vext-noticed
%{_unitdir}/vext-noticed.service
%{_unitdir}/vext-noticed.socket
%{_sysusersdir}/vext-noticed.conf
%{_udevrulesdir}/60-vext-noticed.rules
%{_mandir}/man8/vext-noticed.8*

%if %{with libfabric}
%files -n libvext-libfabric
%doc docs/mpi.md
%{_libdir}/libvext-libfabric.so.1*

%files -n libvext-libfabric-devel
%{_includedir}/infiniband/vext_libfabric.h
%{_libdir}/libvext-libfabric.so
%{_libdir}/pkgconfig/libvext-libfabric.pc
%{_mandir}/man3/vext_libfabric_*.3*
%endif

%if %{with python}
%files -n python3-pyverbs-ext
%doc docs/python.md
%{python3_sitearch}/pyverbs_ext/
%endif

%files -n ummunotify-dkms
%license COPYING.md COPYING.BSD COPYING.GPL2
%{module_source}/
%{_udevrulesdir}/60-ummunotify.rules
%{_modulesloaddir}/ummunotify.conf
%{_mandir}/man4/ummunotify.4*

%changelog
* Thu Dec 31 2026 The verbs-ext project <verbs-ext@example.org> - 1.2.0-1
- New release. CHANGELOG.md has the changes and the upgrade steps

* Sat Dec 26 2026 The verbs-ext project <verbs-ext@example.org> - 1.1.0-1
- New release. CHANGELOG.md has the changes and the upgrade steps

* Fri Dec 25 2026 The verbs-ext project <verbs-ext@example.org> - 1.0.0-1
- First release
