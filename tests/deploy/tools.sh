#!/usr/bin/env bash
# Puts servers and tools that the tests drive into DIR/bin. Debian's packages are unpacked, not
# installed, because installing them starts system services.
set -euo pipefail

die() {
  printf 'tools.sh: %s\n' "$*" >&2
  exit 1
}

(($# == 2)) ||
  die "usage: tools.sh DIR prometheus|haproxy|kubernetes|compose|amd-compiler|go|grpcurl|perf-analyzer"
mkdir -p "$1/bin"
tools=$(readlink -f "$1")
readonly tools name=$2 prefix=$tools/$2

# from_debian PACKAGE...
from_debian() {
  mkdir -p "$prefix/debs" "$prefix/lists/partial"
  cd "$prefix/debs"
  if ! apt-get download -qq "$@" 2>/dev/null; then
    # The host's lists are missing or old. Lists of our own need no root.
    local own=(-qq -o "Dir::State::Lists=$prefix/lists" -o "Dir::Cache=$prefix/lists")
    apt-get "${own[@]}" update
    apt-get "${own[@]}" download "$@"
  fi
  for deb in *.deb; do dpkg-deb --extract "$deb" "$prefix"; done
}

# from_conda PACKAGE...
from_conda() {
  command -v micromamba >/dev/null || die "$* come from conda-forge, which needs micromamba on the PATH.
It is one file and needs no root: see \"Micromamba Installation\" in Mamba's documentation."
  micromamba create --quiet --yes --root-prefix "$tools/mamba" --prefix "$prefix" \
    --override-channels --channel conda-forge "$@"
}

# expose PATH...: each program gets a launcher in DIR/bin that finds the libraries beside it.
expose() {
  local program
  for program in "$@"; do
    [[ -x $prefix/$program ]] || die "$name has no $program"
    printf '#!/usr/bin/env bash\nLD_LIBRARY_PATH=%q exec %q "$@"\n' \
      "$prefix/usr/lib/$(uname -m)-linux-gnu" "$prefix/$program" >"$tools/bin/${program##*/}"
    chmod +x "$tools/bin/${program##*/}"
  done
}

exec 9>"$tools/$name.lock" # Tests run side by side.
flock 9
[[ ! -f $prefix/complete ]] || exit 0
rm -rf "$prefix"
case $name in
  prometheus)
    from_debian prometheus
    expose usr/bin/{prometheus,promtool}
    ;;
  haproxy)
    from_debian haproxy liblua5.3-0 libopentracing1 libopentracing-c-wrapper0
    expose usr/sbin/haproxy
    ;;
  kubernetes)
    from_conda kubernetes-server kubernetes-client etcd kubernetes-helm
    expose bin/{etcd,helm,kubectl,kube-apiserver,kube-controller-manager,kube-scheduler}
    ;;
  compose)
    from_conda docker-compose
    expose bin/docker-compose
    ;;
  amd-compiler) # Debian 12's device libraries are older than its compilers and AMD's later GPUs.
    from_conda clang-19 rocm-device-libs=6.4
    ;;
  go) # With gRPC's sources in usr/share/gocode.
    from_debian golang-1.19-{go,src} protoc-gen-go{,-grpc} golang-google-{grpc,protobuf,genproto}-dev \
      golang-github-golang-protobuf-1-5-dev golang-golang-x-{net,sys,text}-dev
    expose usr/lib/go-1.19/bin/{go,gofmt} usr/bin/protoc-gen-go{,-grpc}
    ;;
  grpcurl)
    from_conda grpcurl
    expose bin/grpcurl
    ;;
  perf-analyzer) # It needs glibc 2.38, which Debian 12 lacks, so it runs on conda-forge's.
    from_conda sysroot_linux-64=2.39 libstdcxx
    /usr/bin/python3 -m pip install --quiet --no-deps --platform manylinux_2_38_x86_64 \
      --target "$prefix/wheel" perf-analyzer==2.60.0
    glibc=$prefix/x86_64-conda-linux-gnu/sysroot/lib64
    printf '#!/usr/bin/env bash\nexec %q --library-path %q %q "$@"\n' "$glibc/ld-linux-x86-64.so.2" \
      "$glibc:$prefix/lib:/usr/lib/x86_64-linux-gnu" "$prefix/wheel/perf_analyzer/bin/perf_analyzer" \
      >"$tools/bin/perf_analyzer"
    chmod +x "$tools/bin/perf_analyzer"
    ;;
  *) die "there is no tool $name" ;;
esac
touch "$prefix/complete"
