# `make release` builds all of this, and `make archive` the archive for this machine.
version: 2
project_name: pulumi-talos-native
dist: dist/plugin

builds:
  - main: ./provider/cmd/pulumi-resource-talos-native
    binary: pulumi-resource-talos-native
    targets: [linux_amd64, linux_arm64, darwin_amd64, darwin_arm64, windows_amd64, windows_arm64]
    env: [CGO_ENABLED=0]
    flags: [-trimpath]
    ldflags: ["-s -w -X github.com/talos-native/pulumi-talos-native/provider.Version={{ .Version }}"]

# Pulumi downloads a plugin by this name, and as a .tar.gz on Windows too.
archives:
  - name_template: "{{ .Binary }}-v{{ .Version }}-{{ .Os }}-{{ .Arch }}"
    formats: [tar.gz]
    files: [LICENSE, README.md]

checksum:
  name_template: "{{ .ProjectName }}_{{ .Version }}_checksums.txt"

snapshot:
  version_template: '{{ envOrDefault "VERSION" .Version }}'

# The release workflow uploads the archives together with the SDKs' packages.
release:
  disable: true
