#!/usr/bin/env bash
# Packs a finished build as BUILD_DIR/pixmill-VERSION.tar.gz, with the shared libraries it needs,
# and as the wheels pixmill-daemon and pixmill beside it.
# TEST_FILEs, named from BUILD_DIR, go in at the same place, and make only pixmill-tests.tar.gz.
set -euo pipefail

readonly MAX_BYTES=40000000
# These come from the host, whose GPU drivers may need newer ones than Debian 12's.
readonly HOST_LIBRARIES='^(ld-linux.*|lib(c|m|mvec|dl|rt|pthread|resolv|stdc\+\+|gcc_s))\.so'
readonly AVIF_LIBRARY=libavif.so.15
readonly JBIG_LIBRARY=libjbig.so.0 # libtiff links it, and it is under the GPL.
readonly HEADER_ONLY_PACKAGES=(libcli11-dev libspdlog-dev opencl-clhpp-headers grpc-proto
  librandom123-dev libboost1.81-dev)

die() {
  printf 'package.sh: %s\n' "$*" >&2
  exit 1
}

build=$(readlink -f "${1:?usage: package.sh BUILD_DIR [TEST_FILE...]}")
test_files=("${@:2}")
source=$(readlink -f "$(dirname "$0")/..")
version=$(sed -n 's/^CMAKE_PROJECT_VERSION:STATIC=//p' "$build/CMakeCache.txt")
name=pixmill-$version
((${#test_files[@]} == 0)) || name=pixmill-tests
archive=$build/$name.tar.gz
stage=$(mktemp -d "$build/package.XXXXXX")
trap 'rm -rf "$stage"' EXIT
root=$stage/$name
rm -f "$archive"

cmake --install "$build" --prefix "$root" --strip >/dev/null
cp "$source/LICENSE" "$root"
mkdir -p "$root/lib" "$root/share/doc"

programs=("$root"/bin/*)
for file in "${test_files[@]}"; do
  install -D "$build/$file" "$root/$file"
  [[ -x $build/$file ]] || continue
  strip "$root/$file"
  patchelf --set-rpath "\$ORIGIN/../lib" "$root/$file"
  programs+=("$root/$file")
done

# The daemon loads it when a file needs it. The tests' archive has no room for its five codecs.
loaded=()
((${#test_files[@]} > 0)) || loaded=("$(readlink -f "$(cc -print-file-name=$AVIF_LIBRARY)")")
needed=$(env -u LD_LIBRARY_PATH -u LD_PRELOAD ldd "${programs[@]}" "${loaded[@]}" |
  awk '$2 == "=>" {print $1, $3}' | sort -u)
((${#loaded[@]} == 0)) || needed+=$'\n'"$AVIF_LIBRARY ${loaded[0]}"
originals=()
while read -r soname path; do
  [[ $soname =~ $HOST_LIBRARIES || $soname == "$JBIG_LIBRARY" ]] && continue
  [[ -f $path ]] || die "cannot find $soname"
  install -m 644 "$path" "$root/lib/$soname"
  # A RUNPATH holds for one file's direct needs alone, so each library gets its own.
  patchelf --set-rpath "\$ORIGIN" "$root/lib/$soname"
  originals+=("$(readlink -f "$path")")
done <<<"$needed"

# The daemon refuses JBIG before libtiff would call it, so libtiff needs only the functions' names.
tiff=$(echo "$root"/lib/libtiff.so.*)
nm --dynamic --undefined-only "$tiff" |
  awk '$2 ~ /^jbg_/ {print "void " $2 "(void) { __builtin_trap(); }"}' |
  cc -x c -shared -fPIC -nostdlib -s -o "$root/lib/libpixmill-stubs.so" -
patchelf --replace-needed "$JBIG_LIBRARY" libpixmill-stubs.so "$tiff"

# dpkg knows some libraries under /usr/lib and the others under /lib, so half of these fail.
owned=$(dpkg-query --search "${originals[@]}" "${originals[@]#/usr}" 2>/dev/null || true)
for path in "${originals[@]}"; do
  [[ $owned == *"${path#/usr}"* ]] || die "$path is not Debian's, so its licence is unknown"
done
owners=$(cut -d: -f1 <<<"$owned" | sort -u)
for package in $owners "${HEADER_ONLY_PACKAGES[@]}"; do
  install -D -m 644 "/usr/share/doc/$package/copyright" "$root/share/doc/$package/copyright"
done
cp -r /usr/share/common-licenses "$root/share/" # The copyright files refer to these texts.

tar -C "$stage" --sort=name --owner=0 --group=0 -czf "$stage/archive" "$name"
bytes=$(stat -c %s "$stage/archive")
((bytes < MAX_BYTES)) || die "the archive has $bytes bytes, over the limit of $MAX_BYTES"
mv "$stage/archive" "$archive"
made=("$archive")

if ((${#test_files[@]} == 0)); then
  cp -r "$source/deploy/wheel" "$stage/wheel"
  cp -rL "$root/." "$stage/wheel/pixmill_daemon"
  rm -f "$build"/pixmill{,_daemon}-*.whl
  hatch() { # Debian's Python, which sees python3-hatchling.
    (cd "$1" && PIXMILL_VERSION=$version /usr/bin/python3 -B -m hatchling build -t "$2" -d "$3") \
      >"$stage/log" 2>&1 || die "$(<"$stage/log")"
  }
  hatch "$stage/wheel" wheel "$build"
  hatch "$source/client/python" wheel "$build"
  rm -rf "$build/sdist" # A folder of its own, since it has the archive's name.
  hatch "$source/client/python" sdist "$build/sdist"
  made+=("$build"/pixmill{_daemon,}-*.whl "$build"/sdist/*)
fi
for file in "${made[@]}"; do
  echo "$file ($(stat -c %s "$file" | numfmt --to=si --suffix=B))"
done
