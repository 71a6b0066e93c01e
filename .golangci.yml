version: "2"

run:
  timeout: 30m

linters:
  default: standard
  enable:
    - depguard
    - errorlint
    - misspell
    - nolintlint
    - revive
    - unconvert
  settings:
    misspell:
      mode: restricted
    depguard:
      rules:
        the-provider-does-not-know-the-simulator:
          files: ["**/provider/**", "!$test", "!**/provider/sim/**", "!**/provider/e2e/**", "!**/provider/cmd/talos-sim/**", "!**/provider/internal/removed/generate/**"]
          deny:
            - pkg: github.com/talos-native/pulumi-talos-native/provider/sim
              desc: the simulator is never linked into the provider
            - pkg: os/exec
              desc: the provider shells out to nothing
        the-simulator-stands-alone:
          files: ["**/provider/sim/**", "**/provider/cmd/talos-sim/**"]
          deny:
            - pkg: github.com/talos-native/pulumi-talos-native/provider/internal
              desc: the simulator shares no code with the provider
        only-inferx-knows-pulumi:
          files: ["**/provider/internal/**", "**/provider/hetzner/internal/**", "!**/provider/internal/inferx/**"]
          deny:
            - pkg: github.com/pulumi
              desc: keep Pulumi in the Pulumi layer
        decisions-are-pure:
          files:
            - "**/provider/hetzner/internal/autoscale/**"
            - "**/provider/hetzner/internal/fleet/**"
            - "**/provider/internal/checks/**"
            - "**/provider/internal/cluster/**"
            - "**/provider/internal/deadline/**"
            - "**/provider/internal/health/**"
            - "**/provider/internal/manifest/**"
            - "**/provider/internal/operation/**"
            - "**/provider/internal/inventory/**"
            - "**/provider/internal/plan/**"
            - "**/provider/internal/quorum/**"
            - "**/provider/internal/redact/**"
            - "**/provider/internal/removed/*.go"
            - "**/provider/internal/render/**"
            - "**/provider/internal/settings/**"
            - "!$test"
          deny:
            - { pkg: github.com/talos-native/pulumi-talos-native/provider/internal/talos, desc: pure packages use no client }
            - { pkg: github.com/talos-native/pulumi-talos-native/provider/internal/kube, desc: pure packages use no client }
            - { pkg: github.com/talos-native/pulumi-talos-native/provider/internal/etcd, desc: pure packages use no client }
            - { pkg: github.com/talos-native/pulumi-talos-native/provider/hetzner/internal/cloud, desc: pure packages use no client }
            - { pkg: github.com/talos-native/pulumi-talos-native/provider/internal/dial, desc: pure packages use no client }
            - { pkg: net/http, desc: pure packages do no I/O }
            - { pkg: os, desc: pure packages do no I/O }
  exclusions:
    presets:
      - std-error-handling

formatters:
  enable:
    - gofmt
