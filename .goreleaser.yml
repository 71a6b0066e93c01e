# `make release` builds all of this, and `make archive` the part for one platform.
version: 2
project_name: pulumi-talos-native
dist: dist/plugin

env: [CGO_ENABLED=0]

builds:
  - id: plugin
    main: ./provider/cmd/pulumi-resource-talos-native
    binary: pulumi-resource-talos-native
    targets: [linux_amd64, linux_arm64, darwin_amd64, darwin_arm64, windows_amd64, windows_arm64]
    flags: [-trimpath]
    ldflags: ["-s -w -X github.com/talos-native/pulumi-talos-native/provider/internal/version.Number={{ .Version }}"]

  # It needs all of 127.0.0.0/8, which only Linux has. `make archive` skips it elsewhere.
  - id: simulator
    main: ./provider/cmd/talos-sim
    binary: talos-sim
    targets: [linux_amd64, linux_arm64]
    skip: false
    flags: [-trimpath]
    ldflags: [-s -w]

archives:
  # Pulumi downloads a plugin by this name, and as a .tar.gz on Windows too.
  - id: plugin
    ids: [plugin]
    name_template: "pulumi-resource-talos-native-v{{ .Version }}-{{ .Os }}-{{ .Arch }}"
    formats: [tar.gz]
    files: [LICENSE, README.md]

  - id: simulator
    ids: [simulator]
    name_template: "talos-sim-v{{ .Version }}-{{ .Os }}-{{ .Arch }}"
    formats: [tar.gz]
    files: [LICENSE, { src: docs/simulator.md, strip_parent: true }]

checksum:
  name_template: "{{ .ProjectName }}_{{ .Version }}_checksums.txt"

snapshot:
  version_template: '{{ envOrDefault "VERSION" .Version }}'

# The release workflow uploads the archives together with the SDKs' packages.
release:
  disable: true
