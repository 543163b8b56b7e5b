#!/usr/bin/env bash
# buildah, with no engine, no registry, and its storage in the build folder.
#   buildah.sh base       imports a minimal Debian 12 as pixmill-base, unless it is there
#   buildah.sh ARGUMENT...
set -euo pipefail

store=$(readlink -m "${PIXMILL_BUILD:-$(dirname "$0")/../build}/images")
readonly store
mkdir -p "$store/tmp"
export TMPDIR=$store/tmp BUILDAH_ISOLATION=chroot

# Without skip_mount_home the storage would stay mounted, and the folder could not be deleted.
buildah() {
  command buildah --root "$store/storage" --runroot "$store/run" --storage-driver overlay \
    --storage-opt overlay.skip_mount_home=true "$@"
}

# How the host reaches Debian's archive. It is mounted, so that no image keeps a proxy's address.
host_apt_settings() {
  apt-config dump | grep -E '^Acquire::(https?::Proxy|Check-Date|Check-Valid-Until)' >"$store/apt.conf" || true
  echo "$store/apt.conf"
}

import_base() {
  buildah inspect --type image pixmill-base >/dev/null 2>&1 && return
  local container
  # Without manuals and translations, as debian:12-slim is.
  # shellcheck disable=SC2016 # The hook's $1 is the new root.
  mmdebstrap --quiet --variant=minbase --aptopt="$(host_apt_settings)" \
    --dpkgopt='path-exclude=/usr/share/'{doc,info,locale,man}'/*' \
    --dpkgopt='path-include=/usr/share/doc/*/copyright' \
    --customize-hook='rm -f "$1/etc/apt/apt.conf.d/99mmdebstrap"' \
    bookworm "$store/base.tar" ${DEBIAN_MIRROR:+"$DEBIAN_MIRROR"}
  container=$(buildah from scratch)
  buildah add --quiet "$container" "$store/base.tar" /
  buildah config --env PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin "$container"
  buildah commit --quiet --rm --format docker "$container" pixmill-base >/dev/null
  rm "$store/base.tar"
}

case ${1:-} in
  base) import_base ;;
  bud | run) buildah "$1" --network host --volume "$(host_apt_settings):/etc/apt/apt.conf.d/99host:ro" "${@:2}" ;;
  *) buildah "$@" ;;
esac
