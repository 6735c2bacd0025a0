#!/bin/sh
# apt-install.sh PACKAGE...   Install those that are missing, and neither start nor enable any service.
set -eu

if ! command -v apt-get >/dev/null; then
    echo "This machine has no apt: install its equivalents of $* yourself." >&2
    exit 0
fi

missing=
for package; do
    [ "$(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null)" = installed ] || missing="$missing $package"
done
[ -n "$missing" ] || exit 0

if [ "$(id -u)" != 0 ]; then
    echo "Using sudo to install:$missing"
    if ! command -v sudo >/dev/null || ! sudo true; then
        echo "sudo is not available: ask root to run $(realpath "$0")$missing" >&2
        exit 1
    fi
    exec sudo "$0" $missing
fi

export PATH="$PATH:/usr/sbin:/sbin" DEBIAN_FRONTEND=noninteractive NEEDRESTART_SUSPEND=1
policy=/usr/sbin/policy-rc.d

services() {
    find /var/lib/systemd/deb-systemd-helper-enabled -maxdepth 1 -name '*.dsh-also' 2>/dev/null || true
    find /etc/init.d -type f 2>/dev/null || true
}

# Debian enables a service as it installs it, and offers no way to say no beforehand.
disable_new_services() {
    for file in $(services | grep -vxF "${known:-none}"); do
        case $file in
        *.dsh-also) DPKG_MAINTSCRIPT_PACKAGE=gpuctl deb-systemd-helper disable "$(basename "$file" .dsh-also)" ;;
        *) update-rc.d "$(basename "$file")" disable ;;
        esac || echo "Could not disable $file" >&2
    done
}

finish() {
    disable_new_services
    rm -f $policy
    if [ -e $policy.saved ]; then mv $policy.saved $policy; fi
}

known=$(services)
if [ -e $policy ] && [ ! -e $policy.saved ]; then mv $policy $policy.saved; fi
trap finish EXIT
trap 'exit 1' HUP INT TERM
printf '#!/bin/sh\nexit 101\n' >$policy # "Start nothing": see invoke-rc.d(8).
chmod 755 $policy

echo "Installing:$missing"
# A repository that is down matters only if a package comes from it, and then the next line says so.
apt-get update -qq || true
apt-get install -qq --yes --no-install-recommends --no-remove $missing
