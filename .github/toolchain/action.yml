name: Toolchain
description: Installs Go, Node.js, Python and micromamba

runs:
  using: composite
  steps:
    - uses: actions/setup-go@v5
      with:
        go-version-file: go.mod
        cache-dependency-path: |
          go.sum
          .tools/*/go.sum
    - uses: actions/setup-node@v4
      with:
        node-version: 22
    - uses: actions/setup-python@v5
      with:
        python-version: "3.11"
    - uses: mamba-org/setup-micromamba@v2
