#!/usr/bin/env bash
# Packs a built binary with what goes with it, and prints the tarball's path.
#
#   pack.sh BINARY FOLDER
set -euo pipefail
umask 022

usage='usage: pack.sh BINARY FOLDER'
binary=$(realpath --canonicalize-existing -- "${1:?$usage}")
mkdir -p -- "${2:?$usage}"
folder=$(realpath -- "$2")
cd "$(dirname "$0")/.."

version=$("$binary" --version)
name=db2stream-${version##* }-$(uname -m)-linux
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
root=$scratch/$name

install -D --mode 755 "$binary" "$root/bin/db2stream"
mkdir "$root/completions"
"$binary" completions bash >"$root/completions/db2stream.bash"
"$binary" completions fish >"$root/completions/db2stream.fish"
"$binary" completions zsh >"$root/completions/_db2stream"
# Under the names that they have in the repository, so that the manual's links to them hold.
cp -r --no-preserve=mode LICENSE README.md CHANGELOG.md connector-config docs helm schemas packaging/systemd "$root/"
cp --parents --no-preserve=mode scripts/{jdbc-sink,lakehouse}/pom.xml "$root/"

tar --create --directory "$scratch" --sort=name --owner=0 --group=0 --numeric-owner \
    --mtime="@${SOURCE_DATE_EPOCH:-$(date +%s)}" "$name" | gzip --no-name >"$scratch/tarball"
mv "$scratch/tarball" "$folder/$name.tar.gz"
(cd "$folder" && sha256sum "$name.tar.gz" >"$name.tar.gz.sha256")
echo "$folder/$name.tar.gz"
