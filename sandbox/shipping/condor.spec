# Debian's programs in an RPM that behaves as HTCondor's own, by build/packaging/rpm/condor.spec in its source:
# the same paths, the same kinds of config file, and scripts that restart nothing.
Name: condor
Version: %{build_version}
Release: %{build_release}
Summary: HTCondor, for the sandbox
License: Apache-2.0
AutoReqProv: no

%global __os_install_post %{nil}
%global _build_id_links none
%global _binary_payload w0.ufdio

%description
Not for use outside the sandbox.

%install
cd %{unpacked}
mkdir -p %{buildroot}/{usr/lib64,etc/condor/config.d,var/lib/condor/spool}
cp -a --parents usr/bin usr/sbin usr/libexec usr/lib/systemd/system/condor.service %{buildroot}
cp -a usr/lib/lib* usr/lib/condor %{buildroot}/usr/lib64
cp etc/condor/config.d/00-* %{buildroot}/etc/condor/config.d/%{security_file}
sed -E -e 's|^SPOOL .*|SPOOL = $(LOCAL_DIR)/lib/condor/spool|' -e 's|^LIB .*|LIB = $(RELEASE_DIR)/lib64/condor|' \
  -e '/^(AUTH_SSL|CRED_STORE|GANGLIA)/d' etc/condor/condor_config >%{buildroot}/etc/condor/condor_config
# rpm sets an edited file aside only if the package's own has changed too.
echo '# Release %{release}' | tee -a %{buildroot}/etc/condor/condor_config %{buildroot}/etc/condor/config.d/*

%files
/usr/bin/*
/usr/sbin/*
/usr/libexec/*
/usr/lib64/*
/usr/lib/systemd/system/condor.service
%config /etc/condor/condor_config
%config(noreplace) /etc/condor/config.d/%{security_file}
%attr(755, condor, condor) %dir /var/lib/condor/spool

%post
/sbin/ldconfig
[ %{security_file} = 00-htcondor-9.0.config ] || rm -f /etc/condor/config.d/00-htcondor-9.0.config

%postun
/sbin/ldconfig
systemctl daemon-reload
