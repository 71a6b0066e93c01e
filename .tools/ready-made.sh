#!/bin/sh
# Usage: ready-made.sh PROGRAM VERSION, from tools.mk.
# Makes bin/PROGRAM a link to a program that need not be built: Pulumi's from
# PATH, and Kubernetes's from its official release. If there is none that suits,
# it leaves no link and fails, and make builds the program.
set -u

name=$1 version=$2
link=bin/$name

# The Makefile puts bin/ first on PATH, and what is in it must not be found again.
on_path() (
	IFS=:
	for dir in $PATH; do
		if [ -x "$dir/$name" ] && [ "$(readlink -f "$dir")" != "$(readlink -f bin)" ]; then
			readlink -f "$dir/$name"
			return
		fi
	done
)

# at_least FOUND OLDEST holds within one major version.
at_least() {
	[ "${1%%.*}" = "${2%%.*}" ] && [ "$(printf '%s\n' "$1" "$2" | sort -V | head -n 1)" = "$2" ]
}

# Each *_flaw prints why a program does not suit, or nothing.

host_flaw() {
	sdk=$(go version -m "$1" 2>/dev/null | awk '$2 == "github.com/pulumi/pulumi/sdk/v3" { print $3 }')
	at_least "$sdk" "$OLDEST_HOST_SDK" || echo "it was built with Pulumi ${sdk:-of an unknown version}, and $OLDEST_HOST_SDK or a later 3.x is needed"
}

# The CLI looks for the host beside its own file, not beside a link to it.
cli_flaw() {
	found=$(PULUMI_SKIP_UPDATE_CHECK=true "$1" version 2>/dev/null)
	host=$(dirname "$1")/pulumi-language-yaml
	if ! at_least "v${found#v}" "$version"; then
		echo "it is ${found:-of an unknown version}, and $version or a later 3.x is needed"
	elif [ ! -x "$host" ]; then
		echo "it has no pulumi-language-yaml beside it"
	else
		host_flaw "$host" | sed 's/^it/its YAML host/'
	fi
}

kubernetes_flaw() {
	[ "$("$1" --version 2>/dev/null)" = "Kubernetes $version" ] || echo "it does not run as Kubernetes $version"
}

# try FLAW PATH ends the script if the program suits.
try() {
	[ -x "$2" ] || return 0
	flaw=$("$1" "$2")
	if [ -n "$flaw" ]; then
		echo "Not using $2: $flaw"
		return
	fi
	[ "$2" = "$linked" ] || echo "Using $2"
	ln -s "$2" "$link"
	exit
}

# download puts both programs in the folder $1, only from an archive with the pinned checksum.
download() (
	case $(uname -sm) in
	"Linux x86_64") archive=$version/kubernetes-server-linux-amd64.tar.gz ;;
	"Linux aarch64") archive=$version/kubernetes-server-linux-arm64.tar.gz ;;
	*) return ;;
	esac
	url=$KUBERNETES_URL/$archive
	give_up() { echo "Not using $url: $1"; exit; }
	pinned=$(awk -v archive="$archive" '$2 == archive { print $1 }' .tools/kubernetes/SHA512SUMS)
	[ -n "$pinned" ] || give_up ".tools/kubernetes/SHA512SUMS has no checksum for it"

	work=$(mktemp -d bin/.download.XXXXXX) || return
	trap 'rm -rf "$work"' EXIT
	trap 'exit 130' INT TERM
	echo "Downloading Kubernetes $version (once; several hundred MB)"
	# Under 1 MB a second, the build is the quicker way.
	error=$(curl --fail --silent --show-error --location --connect-timeout 5 --speed-limit 1000000 --speed-time 15 \
		--output "$work/archive" "$url" 2>&1) || give_up "$(echo "$error" | head -n 1)"
	[ "$(sha512sum <"$work/archive")" = "$pinned  -" ] || give_up "its checksum is not the pinned one"
	tar -xzf "$work/archive" -C "$work" kubernetes/server/bin/kube-apiserver kubernetes/server/bin/kube-controller-manager &&
		rm -rf "$1" && mv "$work/kubernetes/server/bin" "$1"
)

built() { [ -f "$1" ] && [ ! -L "$1" ]; }

# What was built once is built again, from Go's cache.
! built "$link" || exit 1
mkdir -p bin
linked=$([ -e "$link" ] && readlink -f "$link")
rm -f "$link"
[ "${FROM_SOURCE:-0}" = 0 ] || exit 1

case $name in
pulumi)
	try cli_flaw "$linked"
	other=$(on_path)
	[ "$other" = "$linked" ] || try cli_flaw "$other"
	;;
pulumi-language-yaml)
	built bin/pulumi || try host_flaw "$(dirname "$(readlink -f bin/pulumi)")/$name"
	try host_flaw "$(on_path)"
	;;
kube-*)
	release=$(readlink -f bin)/.kubernetes-$version
	# A link that the user made is theirs to keep, whatever its version.
	case $linked in "" | */.kubernetes-*) ;; *) exec ln -s "$linked" "$link" ;; esac
	# If the API server was built, the download has failed already.
	[ -z "$KUBERNETES_URL" ] || [ -x "$release/$name" ] || built bin/kube-apiserver || download "$release"
	try kubernetes_flaw "$release/$name"
	;;
esac
exit 1
