name: Release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

jobs:
  check:
    uses: ./.github/workflows/ci.yml

  release:
    needs: check
    runs-on: ubuntu-latest
    timeout-minutes: 120
    permissions:
      contents: write
    steps:
      - uses: actions/checkout@v4
      - name: The tag must be the version that the SDKs ask for
        run: grep -Fx "var Version = \"${GITHUB_REF_NAME#v}\"" provider/provider.go
      - uses: ./.github/toolchain
      - run: bash .ci/install
      - run: make release
      - name: Draft the release
        env:
          GH_TOKEN: ${{ github.token }}
        run: gh release create "$GITHUB_REF_NAME" --draft --generate-notes dist/*.tgz dist/*.whl dist/plugin/*.tar.gz dist/plugin/*_checksums.txt
