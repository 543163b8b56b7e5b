#!/usr/bin/env bash
# The deployment's slow tests. Each part installs what it needs, and starts no system service.
set -euo pipefail

readonly PARTS=(compose chart tools replicas deb images)
readonly USAGE="usage: tests/deploy/full.sh [PART...]

  compose   the compose files, read by Docker Compose
  chart     the Helm chart, in a real control plane
  tools     perf_analyzer, grpcurl, the Go example, and Java's generated code
  replicas  three replicas that restart and die under load, directly and through HAProxy
  deb       the Debian package, in a throwaway root
  images    both images, built from source, and the main job in the cpu one

compose, chart and tools need micromamba. deb and images run as root, through sudo if need be."
readonly PYTEST=(/usr/bin/python3 -B -m pytest -q)
cd "$(dirname "$0")/../.."
export PIXMILL_BUILD=$PWD/build

as_root() {
  if ((EUID == 0)); then "$@"; else sudo --preserve-env=PIXMILL_BUILD,DEBIAN_MIRROR,http_proxy "$@"; fi
}

run_part() {
  case $1 in
    compose) "${PYTEST[@]}" tests/deploy/test_compose.py ;;
    chart) ./dev.sh install openssl && ./dev.sh build && "${PYTEST[@]}" tests/deploy/test_chart.py ;;
    tools) ./dev.sh build && "${PYTEST[@]}" tests/deploy/test_tools.py ;;
    replicas) ./dev.sh build && "${PYTEST[@]}" tests/deploy/test_replicas.py ;;
    deb)
      ./dev.sh install buildah mmdebstrap dpkg-dev file && ./dev.sh build &&
        as_root "${PYTEST[@]}" tests/deploy/test_deb.py
      ;;
    images) ./dev.sh install buildah mmdebstrap && as_root deploy/images.sh ;;
  esac
}

(($# > 0)) || set -- "${PARTS[@]}"
for part in "$@"; do
  [[ " ${PARTS[*]} " == *" $part "* ]] || {
    echo "$USAGE" >&2
    exit 2
  }
done

./dev.sh install python3-{pip,pytest,grpcio,protobuf,numpy,pil,yaml}
failed=()
for part in "$@"; do
  start=$SECONDS
  echo "== $part"
  run_part "$part" || failed+=("$part")
  echo "== $part took $((SECONDS - start)) s"
done
((${#failed[@]} == 0)) || {
  echo "full.sh: failed: ${failed[*]}" >&2
  exit 1
}
