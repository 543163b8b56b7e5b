#!/usr/bin/env bash
# Builds, tests and packages pixmill on Debian 12. Each command installs the packages it needs.
set -euo pipefail

readonly USAGE="usage: ./dev.sh COMMAND

  demo [PHOTO]  run a photo or a test card through the core operators, into build/demo.png
  build         build build/bin/pixmilld and build/bin/pixmill
  build-tests   build those and the tests
  test          build and run the tests; further arguments go to ctest
  test-full     run the tests under the sanitizers, fuzz briefly, try tensors of 2 GB, and try
                other vendors' compilers, a browser, PyTorch, the package, the images and the cluster
  fuzz [SECONDS [TARGET...]]
                run libFuzzer on each parser, for ten minutes unless told
  generate      refresh docs/operators.md from ops.proto, and write the Python client's operators
                where mypy and editors find them
  lint          run clang-format, ruff, shellcheck, mypy and clang-tidy
  conformance   run the contract's checks in ../shared/conformance; arguments go to pytest
  conformance-intel
                the same on Intel's CPU runtime, with the kernels that a GPU gets; x86-64 only
  compile-amd   compile the kernels for AMD's GPUs, and fail on errors and spills; needs micromamba
  bench         run the benchmarks beside their peers; arguments go to tests/bench/run.py
  package       make the relocatable build/pixmill-VERSION.tar.gz, the two wheels, and the client's sdist
  package-tests that archive with the tests' programs, for tests/on_device.sh on another machine
  deps          install what building, testing and linting need; package-deps, what package needs
  install PACKAGE...
                install those of these Debian packages that are missing

With PIXMILL_UNITY=ON, a new build folder compiles each library as one file, as CI does. That is
about three times as fast from nothing, and slower after a small change."

readonly BUILD_PACKAGES=(
  g++ cmake ninja-build pkg-config libgrpc++-dev libprotobuf-dev protobuf-compiler
  protobuf-compiler-grpc grpc-proto libabsl-dev prometheus-cpp-dev libopencv-core-dev libopencv-imgproc-dev
  libjpeg62-turbo-dev libpng-dev libwebp-dev libtiff-dev libcli11-dev libspdlog-dev libssl-dev
  liblcms2-dev libgif-dev libavif-dev libheif-dev libdeflate-dev
  libjemalloc-dev libjsoncpp-dev librandom123-dev ocl-icd-opencl-dev opencl-clhpp-headers
  libboost1.81-dev pocl-opencl-icd python3-protobuf)
readonly TEST_PACKAGES=(
  libgtest-dev libgmock-dev librapidcheck-dev oclgrind python3-pytest python3-grpcio
  python3-numpy python3-pil python3-opencv python3-yaml python3-hatchling
  libavif-bin libheif-examples python3-pip python3-venv git openssl curl ccache mold)
readonly TEST_WHEELS=('tritonclient[grpc]==2.75.0' grpcio==1.86.1 protobuf==6.33.6)
readonly ONNX_WHEELS=(onnx==1.24.0 onnxruntime==1.32.0)
readonly PILLOW_WHEELS=(pillow==13.0.0 pillow-heif==1.9.0) # Debian's reads neither AVIF nor HEIC.
readonly SANITIZER_PACKAGES=(clang libclang-rt-dev llvm)
readonly THUMBNAIL_PEER_PACKAGES=(libvips-tools libgs-common)
readonly BROWSER_PACKAGES=(chromium chromium-driver python3-selenium fonts-dejavu-core)
readonly BENCH_PACKAGES=(libclblast1)
readonly BENCH_WHEELS=(torch==2.16.0 torchvision==0.29.2 opencv-python-headless==5.1.0.95
  transformers==5.27.1 timm==1.0.32 pillow==13.0.0 "${ONNX_WHEELS[@]}" onnxscript==0.7.2 matplotlib==3.11.2)
readonly NVIDIA_BENCH_WHEELS=(nvidia-dali-cuda130==2.4.0 cvcuda-cu13==0.19.0)
readonly INTEL_WHEELS=(intel-opencl-rt==2026.2.0 intel-cmplr-lib-rt==2026.2.0)
readonly PACKAGING_PACKAGES=(patchelf python3-hatchling)
# Debian's default clang-tidy also walks the system's headers, and takes twice as long.
readonly CLANG_TIDY=clang-tidy-22
readonly LINT_PACKAGES=(clang-format "$CLANG_TIDY" shellcheck)
readonly LINT_WHEELS=(ruff==0.17.8 mypy==2.5.0) # Debian 12 has no ruff, and an old mypy.

readonly PYTHON=/usr/bin/python3 # The one that sees Debian's python3-* packages.
# These let ccache store what uses a precompiled header, and spare it a run of the preprocessor.
readonly CCACHE='env;CCACHE_SLOPPINESS=pch_defines,time_macros;CCACHE_DEPEND=1;ccache'
readonly CONFORMANCE=../shared/conformance
readonly CALLER_DIR=$PWD
readonly JOBS=${CMAKE_BUILD_PARALLEL_LEVEL:-$(nproc)}
cd "$(dirname "$(readlink -f "$0")")"

die() {
  printf 'dev.sh: %s\n' "$*" >&2
  exit 1
}

install_packages() {
  command -v dpkg-query >/dev/null || die "this needs Debian; elsewhere, install the like of: $*"
  local installed package missing=() as_root=()
  installed=$(dpkg-query -W -f '${db:Status-Status} ${Package}\n')
  for package in "$@"; do
    grep -qxF "installed $package" <<<"$installed" || missing+=("$package")
  done
  ((${#missing[@]} > 0)) || return 0
  if ((EUID != 0)); then
    command -v sudo >/dev/null || die "as root, run: apt-get install ${missing[*]}"
    as_root=(sudo --preserve-env=http_proxy)
  fi
  echo "Installing ${missing[*]}"
  "${as_root[@]}" apt-get update -qq
  "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
    apt-get install -y -qq --no-install-recommends "${missing[@]}"
}

# install_wheels DIR PIP_ARGUMENT...: into a virtual environment that also sees Debian's packages.
install_wheels() {
  local dir=$1
  shift
  [[ -f $dir/wheels.txt && $(<"$dir/wheels.txt") == "$*" ]] && return
  "$PYTHON" -m venv --clear --system-site-packages "$dir"
  "$dir/bin/pip" install --quiet --disable-pip-version-check "$@"
  echo "$*" >"$dir/wheels.txt"
}

install_for_tests() {
  install_packages "${BUILD_PACKAGES[@]}" "${TEST_PACKAGES[@]}"
  install_wheels build/pyenv "${TEST_WHEELS[@]}"
  # Apart, since they bring a NumPy that Debian's OpenCV cannot use.
  install_wheels build/onnx --no-compile "${ONNX_WHEELS[@]}"
}

install_for_lint() {
  install_packages "${BUILD_PACKAGES[@]}" "${TEST_PACKAGES[@]}" "${LINT_PACKAGES[@]}"
  install_wheels build/lint --ignore-installed "${LINT_WHEELS[@]}"
}

# exclusively DIR COMMAND...: CI runs two commands at once, which must not both build in DIR.
exclusively() {
  mkdir -p "$1"
  flock --close "$1" "${@:2}"
}

# configure DIR [OPTION...]. A new folder starts without the tests, and keeps them once it has them.
configure() {
  local dir=$1 options=()
  shift
  if [[ ! -f $dir/build.ninja ]]; then
    options=(-G Ninja -DPIXMILL_TESTS=OFF "-DCMAKE_UNITY_BUILD=${PIXMILL_UNITY:-OFF}")
    if command -v ccache >/dev/null; then options+=("-DCMAKE_CXX_COMPILER_LAUNCHER=$CCACHE"); fi
    if command -v mold >/dev/null; then options+=(-DCMAKE_EXE_LINKER_FLAGS=-fuse-ld=mold); fi
  fi
  options+=("$@")
  ((${#options[@]} == 0)) || exclusively "$dir" cmake -S . -B "$dir" --log-level=WARNING "${options[@]}"
}

# compile DIR TARGET...
compile() { exclusively "$1" cmake --build "$1" --parallel "$JOBS" --target "${@:2}"; }

# One more than the cores, since many tests spend their time waiting.
run_ctest() {
  ctest --test-dir "$@" --output-on-failure --no-tests=error --timeout 1800 --parallel $((JOBS + 1))
}

run_pytest() { "$PYTHON" -B -m pytest -q -p no:cacheprovider "$@"; }

# on_files PATTERN... -- COMMAND...: runs the command on the project's files that match, if any.
on_files() {
  local patterns=() files=() file
  while [[ $1 != -- ]]; do
    patterns+=("$1")
    shift
  done
  shift
  while IFS= read -r -d '' file; do
    if [[ -f $file ]]; then files+=("$file"); fi
  done < <(git ls-files -z --cached --others --exclude-standard -- "${patterns[@]}")
  ((${#files[@]} == 0)) || "$@" "${files[@]}"
}

tidy() { "$PYTHON" tests/tidy.py --program "$CLANG_TIDY" --build build --jobs "$JOBS" "$@"; }

# Prints two addresses that nothing listens on. Every Debian has this much of Perl.
free_addresses() {
  perl -MIO::Socket::INET -le '
    my @sockets = map { IO::Socket::INET->new(LocalAddr => "127.0.0.1", Listen => 1) } 1 .. 2;
    print join " ", map { "127.0.0.1:" . $_->sockport } @sockets'
}

command_deps() {
  install_packages "${BUILD_PACKAGES[@]}" "${TEST_PACKAGES[@]}" \
    "${PACKAGING_PACKAGES[@]}" "${LINT_PACKAGES[@]}"
  install_for_tests
  install_for_lint
}

command_install() { install_packages "$@"; }

command_package_deps() { install_packages "${BUILD_PACKAGES[@]}" "${PACKAGING_PACKAGES[@]}"; }

command_build() {
  install_packages "${BUILD_PACKAGES[@]}"
  configure build
  compile build pixmilld pixmill
}

command_build_tests() {
  install_for_tests
  configure build -DPIXMILL_TESTS=ON
  compile build all
}

command_test() {
  command_build_tests
  run_ctest build "$@"
}

# configure_sanitized DIR SANITIZERS
configure_sanitized() {
  install_packages "${BUILD_PACKAGES[@]}" "${TEST_PACKAGES[@]}" "${SANITIZER_PACKAGES[@]}"
  # NDEBUG stays: Debian's gRPC and Abseil are built with it, and their headers must agree.
  configure "$1" -DPIXMILL_TESTS=ON -DCMAKE_BUILD_TYPE=Sanitize -DCMAKE_CXX_COMPILER=clang++ \
    "-DCMAKE_CXX_FLAGS=-O1 -gline-tables-only -DNDEBUG -fsanitize=$2 -fno-sanitize-recover=all"
}

configure_asan() {
  configure_sanitized build-asan address,undefined,fuzzer-no-link
  # NVIDIA's driver maps the shadow gap.
  export ASAN_OPTIONS=protect_shadow_gap=0 UBSAN_OPTIONS=print_stacktrace=1
  export LSAN_OPTIONS="suppressions='$PWD/tests/e2e/leaks.supp':print_suppressions=0"
}

command_fuzz() {
  local seconds=${1:-600} targets=("${@:2}") target
  configure_asan
  compile build-asan fuzzer
  ((${#targets[@]} > 0)) || mapfile -t targets < <(build-asan/bin/fuzzer)
  for target in "${targets[@]}"; do
    mkdir -p "build-asan/corpus/$target"
    PIXMILL_FUZZ_TARGET=$target build-asan/bin/fuzzer -max_total_time="$seconds" -timeout=30 \
      -verbosity=0 -print_final_stats=1 -artifact_prefix="build-asan/$target-" \
      "build-asan/corpus/$target"
  done
}

test_under_sanitizers() {
  configure_asan
  compile build-asan all
  run_ctest build-asan
  command_fuzz 20
  configure_sanitized build-tsan thread
  compile build-tsan engine_load_test
  build-tsan/tests/engine_load_test
}

command_test_full() {
  install_for_tests
  test_under_sanitizers
  configure build -DPIXMILL_TESTS=ON
  compile build large_test jpeg_test work_sweep_test fusion_test
  PIXMILL_SEED=2 build/tests/fusion_test
  build/tests/large_test
  PIXMILL_DEVICE=cpu build/tests/work_sweep_test
  PIXMILL_WIDE_SWEEP=1 build/tests/jpeg_test
  command_compile_amd
  if [[ -d $CONFORMANCE && $(uname -m) == x86_64 ]]; then
    command_conformance_intel
  else
    echo "Skipping conformance-intel, which needs $CONFORMANCE and x86-64"
  fi
  command_package
  PIXMILL_BUILD=build run_pytest tests/e2e/test_{package,wheels}.py
  install_packages "${THUMBNAIL_PEER_PACKAGES[@]}"
  PIXMILL_BUILD=build run_pytest tests/e2e/test_thumbnail_peers.py
  install_packages "${BROWSER_PACKAGES[@]}"
  PIXMILL_BUILD=build run_pytest tests/e2e/test_page.py
  PIXMILL_BUILD=build run_pytest tests/python -m registry
  install_wheels build/bench "${BENCH_WHEELS[@]}"
  PIXMILL_BUILD=build build/bench/bin/python -B -m pytest -q -p no:cacheprovider \
    tests/python/test_{torch,torchvision,from_torchvision,transformers,real_models}.py \
    tests/python/test_onnx_{nodes,exports}.py
  install_wheels build/pillow "${PILLOW_WHEELS[@]}"
  PIXMILL_BUILD=build build/pillow/bin/python -B -m pytest -q -p no:cacheprovider \
    tests/python/test_{formats,heif}.py
  tests/deploy/full.sh
}

# generate PART FOLDER
generate() {
  compile build proto/pixmill.desc
  PYTHONPATH=proto "$PYTHON" -B -m generator build/proto/pixmill.desc "$@"
}

command_generate() {
  install_packages "${BUILD_PACKAGES[@]}"
  configure build
  generate python client/python/pixmill
  generate reference docs
}

command_lint() {
  install_for_lint
  git rev-parse --git-dir >/dev/null || die "lint needs a git checkout, to list the files"
  configure build -DPIXMILL_TESTS=ON
  compile build all # clang-tidy reads generated headers.
  generate python client/python/pixmill
  local failed=()
  on_files '*.c' '*.cc' '*.h' '*.cl' -- clang-format --dry-run --Werror || failed+=(clang-format)
  on_files '*.py' -- build/lint/bin/ruff check --quiet || failed+=(ruff)
  on_files '*.sh' .ci/run -- shellcheck || failed+=(shellcheck)
  on_files '*.py' ':!tests/e2e' ':!tests/python' ':!tests/deploy' ':!*/test_*.py' -- build/lint/bin/mypy || failed+=(mypy)
  PIXMILL_TIDY=$CLANG_TIDY run_pytest tests/unit/test_tidy.py || failed+=(tidy.py)
  on_files '*.cc' -- tidy || failed+=(clang-tidy)
  ((${#failed[@]} == 0)) || die "failed: ${failed[*]}"
}

command_conformance() {
  [[ -d $CONFORMANCE ]] || die "there is no $CONFORMANCE"
  install_packages "${BUILD_PACKAGES[@]}" "${TEST_PACKAGES[@]}"
  command_build
  PIXMILLD=build/bin/pixmilld PIXMILL_CACHE_DIR=${PIXMILL_CACHE_DIR:-build/tests/cache} \
    run_pytest "$CONFORMANCE" "$@"
}

# shellcheck disable=SC2120 # Only the command line passes arguments.
command_conformance_intel() {
  install_packages "${BUILD_PACKAGES[@]}" "${TEST_PACKAGES[@]}"
  install_wheels build/intel "${INTEL_WHEELS[@]}"
  # Each knob's first choice is a GPU's.
  awk '/^\[/ { choices = $0 == "[choices]" } choices && $2 == "=" { print $1, $2, $3 }' \
    kernels/tuning.txt >build/intel/tuning.txt
  OCL_ICD_VENDORS=$PWD/build/intel/lib/libintelocl.so PIXMILL_DEVICE=cpu PIXMILL_JPEG_DECODER=device \
    PIXMILL_TUNING_FILE=build/intel/tuning.txt PIXMILL_CACHE_DIR=build/intel/cache \
    command_conformance "$@"
}

command_compile_amd() {
  install_packages "${BUILD_PACKAGES[@]}" "${TEST_PACKAGES[@]}"
  tests/deploy/tools.sh build/tools amd-compiler
  configure build -DPIXMILL_TESTS=ON
  compile build amd_test
  PIXMILL_AMD_COMPILER=build/tools/amd-compiler build/tests/amd_test
}

command_bench() {
  install_packages "${BUILD_PACKAGES[@]}" "${TEST_PACKAGES[@]}" "${BENCH_PACKAGES[@]}"
  local wheels=("${BENCH_WHEELS[@]}")
  if nvidia-smi --list-gpus >/dev/null 2>&1; then wheels+=("${NVIDIA_BENCH_WHEELS[@]}"); fi
  install_wheels build/bench "${wheels[@]}"
  configure build -DPIXMILL_TESTS=ON
  compile build all
  PYTHONPATH=client/python build/bench/bin/python -B tests/bench/run.py "$@"
}

command_package() {
  command_package_deps
  command_build
  cmake/package.sh build
}

command_package_tests() {
  local programs=(ops_test fusion_test jpeg_test large_test engine_test engine_load_test)
  install_packages "${BUILD_PACKAGES[@]}" "${TEST_PACKAGES[@]}" "${PACKAGING_PACKAGES[@]}"
  configure build -DPIXMILL_TESTS=ON
  compile build all
  cmake/package.sh build "${programs[@]/#/tests/}" tests/libopencl_faults.so bin/pixmill-echo \
    proto/pixmill.desc
}

stop_daemon() {
  kill "$daemon_pid" 2>/dev/null || return 0
  for _ in {1..100}; do
    kill -0 "$daemon_pid" 2>/dev/null || return 0
    sleep 0.1
  done
  kill -KILL "$daemon_pid"
}

command_demo() {
  local photo=${1:-} log=build/demo.log address metrics_address
  [[ -z $photo || $photo == /* ]] || photo=$CALLER_DIR/$photo
  [[ -z $photo || -f $photo ]] || die "there is no file $photo"
  command_build
  compile build pixmill-demo

  read -r address metrics_address < <(free_addresses)
  build/bin/pixmilld --listen "$address" --metrics-listen "$metrics_address" >"$log" 2>&1 &
  daemon_pid=$!
  trap stop_daemon EXIT
  local deadline=$((SECONDS + 120))
  until build/bin/pixmill info --address "$address" --timeout 5 >/dev/null 2>&1; do
    if ! kill -0 "$daemon_pid" 2>/dev/null || ((SECONDS > deadline)); then
      cat "$log" >&2
      die "the daemon did not start"
    fi
    sleep 0.1
  done
  build/bin/pixmill-demo "$address" "$PWD/build/demo.png" ${photo:+"$photo"}
}

case ${1:-} in
  deps | install | build | build-tests | test | test-full | fuzz | generate | lint | conformance | conformance-intel | \
    compile-amd | bench | demo | package | package-tests | package-deps) "command_${1/-/_}" "${@:2}" ;;
  help | -h | --help) echo "$USAGE" ;;
  *)
    echo "$USAGE" >&2
    exit 2
    ;;
esac
