#!/usr/bin/env bash
# Packs a baton that needs only glibc and libgcc_s: dist.sh VERSION TARBALL
#
# It is not fully static, because the CUDA driver, NCCL and NVML are loaded at run
# time. Only the link differs from `make build`, so nothing is compiled again.
set -euo pipefail
version=$1 tarball=$(realpath -m "$2")
cd "$(dirname "$0")/.."

ARCHIVES=(libzmq.a libsodium.a libstdc++.a)
# The libraries behind transports that Baton never opens: Kerberos, PGM and NORM.
UNUSED_SYMBOLS='^(gss_|GSS_|pgm_|Norm|NORM_)'
SYSTEM_LIBRARIES='^(libgcc_s|libc|libm|libdl|librt|libpthread|libresolv|ld-linux[^.]*)\.so'

stage=$(mktemp -d)
trap 'rm -rf "$stage"' EXIT
name=$(basename "$tarball" .tar.gz)
docs=$stage/$name/share/doc/baton
read -ra compiler <<<"$(go env CC)"

fail() {
	echo "dist: $1" >&2
	exit 1
}

# archive NAME prints the path of a static library.
archive() {
	local path
	path=$("${compiler[@]}" -print-file-name="$1")
	[[ -f $path ]] || fail "$1 is missing. Run: apt-get install g++ libzmq3-dev libsodium-dev"
	realpath "$path"
}

compile_shims() {
	cp deploy/dist/shims.c "$stage/shims.c"
	nm --quiet --undefined-only --format=just-symbols "$libzmq" | sort -u |
		awk -v unused="$UNUSED_SYMBOLS" '$0 ~ unused && !/^pgm_(init|shutdown)$/ {
			print "void " $0 "(void) __attribute__((alias(\"absent\")));"
		}' >>"$stage/shims.c"
	"${compiler[@]}" -c -fPIC -fvisibility=hidden -o "$stage/shims.o" "$stage/shims.c"
	# As an archive it is linked once, however many packages ask for libzmq.
	ar rcs "$stage/shims.a" "$stage/shims.o"
}

link() {
	# The linker finds this script where it looks for -lzmq. Hiding the archives' symbols
	# keeps NCCL, which brings its own libstdc++, from binding to ours.
	echo "GROUP(${archives[*]} $stage/shims.a -lm)" >"$stage/libzmq.so"
	go build -o "$stage/baton" \
		-ldflags "-s -w -X main.version=$version -extldflags '-L$stage -Wl,--exclude-libs,ALL'" ./cmd/baton
}

check_link() {
	local extra
	extra=$(objdump -p "$stage/baton" | awk -v usual="$SYSTEM_LIBRARIES" '$1 == "NEEDED" && $2 !~ usual { print $2 }')
	[[ -z $extra ]] || fail "the binary still needs $extra"
	# The NVML binding tells the linker to overlook undefined symbols.
	extra=$(nm --dynamic "$stage/baton" | awk '$1 == "U" && $2 !~ /@(GLIBC|GCC)_|^nvml/ { print $2 }')
	[[ -z $extra ]] || fail "nothing defines $extra"
}

copy_licenses() {
	local path package module dir
	mkdir -p "$docs/licenses"
	cat >"$docs/NOTICE" <<-EOF
		bin/baton $version needs Linux with libgcc_s and glibc $(nm --dynamic "$stage/baton" | grep -oP '@GLIBC_\K[0-9.]+' | sort -V | tail -1) or later.

		It contains the Go runtime, the Go modules that \`go version -m bin/baton\` lists, and these
		libraries, unmodified. Their licences are in licenses/, and \`apt-get source PACKAGE=VERSION\`
		on $(sed -n 's/^PRETTY_NAME=//p' /etc/os-release) gets a library's source.

	EOF
	for path in "${archives[@]}"; do
		package=$(dpkg-query --search "$path")
		package=${package%%:*}
		cp -L "/usr/share/doc/$package/copyright" "$docs/licenses/$package"
		dpkg-query --show --showformat="  ${path##*/}: \${source:Package}=\${source:Version}\n" "$package" >>"$docs/NOTICE"
	done
	cat >>"$docs/NOTICE" <<-'EOF'

		libzmq is under the LGPL 3 with an exception for static linking up to 4.3.4, and under the
		MPL 2.0 from 4.3.5. libstdc++ is under the GPL 3 with the GCC Runtime Library
		Exception. To use another libzmq, build Baton with `make build`, which links it dynamically.
	EOF
	cp /usr/share/common-licenses/{GPL-3,LGPL-3,MPL-2.0} "$docs/licenses/"

	# Debian's Go keeps its licence apart from GOROOT.
	dir=$(go env GOROOT)
	cp "$dir/LICENSE" "$docs/licenses/go" 2>/dev/null || cp /usr/share/doc/golang-*-go/copyright "$docs/licenses/go"
	go list -deps -f '{{with .Module}}{{if not .Main}}{{.Path}} {{.Dir}}{{end}}{{end}}' ./cmd/baton | sort -u >"$stage/modules"
	while read -r module dir; do
		find "$dir" -maxdepth 1 -type f -iregex '.*/\(licen[sc]e\|copying\|notice\)[^/]*' \
			-exec install -D -m 644 -t "$docs/licenses/$module" {} +
		[[ -d $docs/licenses/$module ]] || fail "$module has no licence file"
	done <"$stage/modules"
}

command -v dpkg-query >/dev/null || fail "the tarball is built on Debian or Ubuntu, for any Linux"
archives=()
for library in "${ARCHIVES[@]}"; do
	archives+=("$(archive "$library")")
done
libzmq=${archives[0]}
[[ $(nm --quiet --defined-only "$libzmq") == *curve_server_t* ]] || fail "$libzmq was built without CURVE"

compile_shims
link
check_link
DESTDIR=$stage/$name scripts/install.sh / "$stage/baton"
copy_licenses
cp -R README.md CHANGELOG.md docs "$docs/"
mkdir -p "$(dirname "$tarball")"
tar -C "$stage" --owner=0 --group=0 --mode=a+rX --sort=name -czf "$stage/packed" "$name"
mv "$stage/packed" "$tarball"
echo "$2: $(stat -c %s "$tarball") bytes"
