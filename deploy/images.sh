#!/usr/bin/env bash
# Builds the images pixmill:gpu and pixmill:cpu without a Docker engine, prints their sizes, and
# sends the cpu one real requests. Run it as root. `deploy/buildah.sh images` lists the result.
set -euo pipefail

readonly USAGE="usage: deploy/images.sh [--package ARCHIVE] [--unpacked ARCHIVE] [--no-test]

  --package ARCHIVE   take the programs from what ./dev.sh package made, and compile nothing
  --unpacked ARCHIVE  also save the gpu image's programs, libraries and driver list, to try them
                      on a GPU machine that cannot run containers
  --no-test           only build

It needs buildah and mmdebstrap, and for the requests python3-pytest, -numpy, -pil and -yaml.
DEBIAN_MIRROR names another archive than Debian's own."
readonly MAX_GPU_BYTES=250000000

die() {
  printf 'images.sh: %s\n' "$*" >&2
  exit 1
}

package='' unpacked='' run_tests=true
while (($# > 0)); do
  case $1 in
    --package) package=$(readlink -e "${2:-}") || die "--package needs an archive" && shift ;;
    --unpacked) unpacked=$(readlink -f "${2:-}") || die "--unpacked needs a file's name" && shift ;;
    --no-test) run_tests=false ;;
    -h | --help) echo "$USAGE" && exit ;;
    *) die "$USAGE" ;;
  esac
  shift
done
for program in buildah mmdebstrap; do
  command -v "$program" >/dev/null || die "this needs $program: apt-get install $program"
done
((EUID == 0)) || die "run this as root"

PIXMILL_BUILD=$(readlink -m "${PIXMILL_BUILD:-$(dirname "$0")/../build}")
export PIXMILL_BUILD
cd "$(dirname "$0")/.."
readonly buildah=deploy/buildah.sh

mkdir -p "$PIXMILL_BUILD"
scratch=$(mktemp -d "$PIXMILL_BUILD/images.XXXXXX")
container=''
clean_up() {
  [[ -z $container ]] || "$buildah" rm "$container" >/dev/null
  rm -rf "$scratch"
}
trap clean_up EXIT

# save_unpacked ROOT: with a launcher that stands in for the image's environment.
save_unpacked() {
  local folder=$scratch/pixmill-gpu
  cp -a "$1/opt/pixmill" "$folder"
  cp -a "$1/etc/OpenCL/vendors" "$folder/vendors"
  cat >"$folder/start" <<'END'
#!/bin/sh
here=$(dirname "$(readlink -f "$0")")
export OCL_ICD_VENDORS="$here/vendors" PIXMILL_DEVICE=gpu PIXMILL_PIPELINES="$here/share/pixmill/pipelines"
exec "$here/bin/pixmilld" "$@"
END
  chmod +x "$folder/start"
  tar -C "$scratch" -czf "$unpacked" pixmill-gpu
  echo "$unpacked: $(stat -c %s "$unpacked" | numfmt --to=si --suffix=B); unpack it and run pixmill-gpu/start"
}

options=(--layers --format docker --pull-never --build-arg BASE=localhost/pixmill-base)
if [[ -n $package ]]; then
  mkdir "$scratch/package"
  tar -xzf "$package" -C "$scratch/package" --strip-components=1
  options+=(--build-context "package=$scratch/package")
fi
"$buildah" base
for target in gpu cpu; do
  "$buildah" bud "${options[@]}" --target "$target" --tag "pixmill:$target" -f deploy/Dockerfile .
done

for target in gpu cpu; do
  container=$("$buildah" from --pull-never "pixmill:$target")
  root=$("$buildah" mount "$container")
  bytes=$(du --summarize --bytes "$root" | cut -f1)
  echo "pixmill:$target: $((bytes / 1000000)) MB unpacked"
  if [[ $target == gpu ]]; then
    ((bytes < MAX_GPU_BYTES)) || die "the gpu image is over $((MAX_GPU_BYTES / 1000000)) MB"
    [[ -z $unpacked ]] || save_unpacked "$root"
  fi
  "$buildah" rm "$container" >/dev/null
  container=''
done

if $run_tests; then /usr/bin/python3 -B -m pytest -q tests/deploy/test_images.py; fi
