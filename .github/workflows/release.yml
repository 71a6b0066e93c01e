name: Release

on:
  push:
    tags: ["v[0-9]+.[0-9]+.[0-9]+"]

# Each job can be run again. The jobs that build cannot publish, and those that publish build nothing.
permissions:
  contents: read

concurrency: release-${{ github.ref }}

env:
  GH_REPO: ${{ github.repository }}
  TAG: ${{ github.ref_name }}

jobs:
  version:
    runs-on: ubuntu-latest
    timeout-minutes: 5
    steps:
      - uses: actions/checkout@v4
      - name: The tag must be the version that the SDKs ask for
        run: grep -Fx "var Number = \"${TAG#v}\"" provider/internal/version/version.go

  check:
    needs: version
    uses: ./.github/workflows/ci.yml

  archives:
    needs: version
    runs-on: ubuntu-latest
    timeout-minutes: 45
    strategy:
      fail-fast: false
      matrix:
        target: [linux_amd64, linux_arm64, darwin_amd64, darwin_arm64, windows_amd64, windows_arm64]
    steps:
      - uses: actions/checkout@v4
      - uses: ./.github/toolchain
      - run: bash .ci/install
      - run: make archive TARGET=${{ matrix.target }}
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.target }}
          path: dist/plugin/*.tar.gz
          if-no-files-found: error
          overwrite: true

  packages:
    needs: version
    runs-on: ubuntu-latest
    timeout-minutes: 15
    steps:
      - uses: actions/checkout@v4
      - uses: ./.github/toolchain
      - run: make packages
      - uses: actions/upload-artifact@v4
        with:
          name: packages
          path: dist/*
          if-no-files-found: error
          overwrite: true

  # Every SDK downloads the plugin from the release, so the release comes first.
  release:
    needs: [check, archives, packages]
    runs-on: ubuntu-latest
    timeout-minutes: 20
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v4
        with:
          merge-multiple: true
      - name: Fill a draft, and publish it
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          sha256sum -- *.tar.gz *.tgz *.whl >"pulumi-talos-native_${TAG#v}_checksums.txt"
          gh release view "$TAG" >/dev/null || gh release create "$TAG" --draft --verify-tag --generate-notes
          # The files of a published release stay as they are: users may have pinned their checksums.
          draft=$(gh release view "$TAG" --json isDraft --jq .isDraft)
          if [ "$draft" = true ]; then
            gh release upload "$TAG" --clobber ./*
            gh release edit "$TAG" --draft=false
          fi

  go:
    needs: release
    runs-on: ubuntu-latest
    timeout-minutes: 5
    permissions:
      contents: write
    steps:
      - uses: actions/checkout@v4
      - name: Tag the SDK's module, which fails if that tag is on another commit
        run: git push origin "HEAD:refs/tags/sdk/go/$TAG"

  # These two publish the release's own files, so that its checksums hold for them.
  npm:
    needs: release
    runs-on: ubuntu-latest
    timeout-minutes: 10
    permissions:
      contents: read
      id-token: write
    steps:
      - uses: actions/setup-node@v4
        with:
          node-version: 24 # Trusted publishing needs its npm.
      - run: gh release download "$TAG" --pattern '*.tgz'
        env:
          GH_TOKEN: ${{ github.token }}
      - name: Publish the package, unless it is there
        env:
          NPM_TOKEN: ${{ secrets.NPM_TOKEN }}
        run: |
          if [ -z "$(npm view "@talos-native/pulumi@${TAG#v}" version)" ]; then
            registry=$(npm config get registry)
            npm config set "${registry#*:}:_authToken=\${NPM_TOKEN}"
            npm publish ./*.tgz --access public --provenance
          fi

  python:
    needs: release
    runs-on: ubuntu-latest
    timeout-minutes: 10
    permissions:
      contents: read
      id-token: write
    steps:
      - run: gh release download "$TAG" --pattern '*.whl' --dir dist
        env:
          GH_TOKEN: ${{ github.token }}
      - uses: pypa/gh-action-pypi-publish@release/v1
        with:
          skip-existing: true
