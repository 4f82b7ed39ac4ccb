# Publishes the images, the chart and the tarball of a tag such as v0.1.0. Nothing in them is IBM's.
# The repository's variable IMAGE_REGISTRY is the host of a container registry that accepts the workflow's token.
name: Release

on:
  push:
    tags: ["v[0-9]*"]

permissions: {}

env:
  REGISTRY: ${{ vars.IMAGE_REGISTRY }}

defaults:
  run:
    shell: bash

jobs:
  check:
    runs-on: ubuntu-24.04
    timeout-minutes: 120
    permissions:
      contents: read
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - name: The tag is the version, and a registry is named
        run: |
          source scripts/env.sh
          [[ $GITHUB_REF_NAME == "v$version" ]] || die "Cargo.toml has the version $version; tag v$version"
          [[ -n $REGISTRY ]] || die "set the repository's variable IMAGE_REGISTRY to the host of a container registry"
      - run: .ci/run

  publish:
    needs: check
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    permissions:
      contents: write
      packages: write
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - name: Name the image
        run: echo "IMAGE=$REGISTRY/${GITHUB_REPOSITORY,,}" >>"$GITHUB_ENV"
      - name: Build the images and the chart
        run: |
          for variant in plain simulator; do
            make image ENGINE=docker VARIANT="$variant"
          done
          make chart
      # The image's binary is linked against Debian's glibc, which is older than the runner's.
      - name: Pack the tarball
        run: |
          docker run --rm --entrypoint cat "$IMAGE:${GITHUB_REF_NAME#v}" /usr/local/bin/db2stream >"$RUNNER_TEMP/db2stream"
          chmod +x "$RUNNER_TEMP/db2stream"
          SOURCE_DATE_EPOCH=$(git log -1 --format=%ct) packaging/pack.sh "$RUNNER_TEMP/db2stream" target/package
      - name: Publish
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          version=${GITHUB_REF_NAME#v}
          docker login "$REGISTRY" --username "$GITHUB_ACTOR" --password-stdin <<<"$GH_TOKEN"
          helm registry login "$REGISTRY" --username "$GITHUB_ACTOR" --password-stdin <<<"$GH_TOKEN"
          docker push "$IMAGE:$version"
          docker push "$IMAGE:$version-simulator"
          helm push "target/package/db2stream-$version.tgz" "oci://$IMAGE/charts"
          gh release create "$GITHUB_REF_NAME" target/package/* --verify-tag \
            --notes "See [the changelog]($GITHUB_SERVER_URL/$GITHUB_REPOSITORY/blob/$GITHUB_REF_NAME/CHANGELOG.md)."
