#!/usr/bin/env bash
# Packs the Helm chart, and prints the package's path. IMAGE, if set, becomes the default of image.repository.
#
#   chart.sh FOLDER
set -euo pipefail
# shellcheck source=scripts/env.sh
source "$(dirname "$0")/../scripts/env.sh"

folder=$(realpath --canonicalize-missing -- "${1:?usage: chart.sh FOLDER}")
[[ ${IMAGE:-} =~ ^([a-z0-9.-]+(:[0-9]+)?/)?[a-z0-9._/-]*$ ]] || die "give IMAGE in lower case and without a tag, such as registry.example.com/db2stream"
PATH=$PATH:$KUBERNETES_TOOLS
command -v helm >/dev/null || "$repository/scripts/setup.sh" kubernetes

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cp -r "$repository/helm/db2stream/." "$repository/LICENSE" "$scratch/"
sed -i "s|^  repository: \"\"$|  repository: \"${IMAGE:-}\"|" "$scratch/values.yaml"
helm package "$scratch" --version "$version" --app-version "$version" --destination "$folder" >&2
echo "$folder/db2stream-$version.tgz"
