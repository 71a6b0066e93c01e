# What a release holds, and how it is packed.
.PHONY: install packages package-nodejs package-python archive release cross-compile

DIST := $(CURDIR)/dist

install: provider ## Install the plugin for your Pulumi CLI
	@command -v pulumi >/dev/null || { echo "The Pulumi CLI is not on PATH. Install it, or build one with: make bin/pulumi"; exit 1; }
	env pulumi plugin install resource talos-native $(VERSION) --reinstall --file bin/pulumi-resource-talos-native

packages: package-nodejs package-python ## Put the npm package and the Python wheel in dist/

# Both are built from a copy, so that sdk/ holds only what was generated.
package-nodejs: $(NODE_TOOLS)
	@rm -rf .tools/node/build && cp -R sdk/nodejs .tools/node/build && mkdir -p '$(DIST)'
	@$(NODE_BIN)/tsc --project .tools/node/build
	@cp LICENSE sdk/nodejs/package.json sdk/nodejs/README.md .tools/node/build/bin/
	@npm pack --loglevel warn --pack-destination '$(DIST)' ./.tools/node/build/bin

package-python: $(PYTHON_TOOLS)
	@rm -rf .tools/python/build && cp -R sdk/python .tools/python/build && cp LICENSE .tools/python/build/
	@$(PYTHON_BIN)/pip wheel --quiet --no-deps --no-build-isolation --wheel-dir '$(DIST)' .tools/python/build

# $(call goreleaser,EDITS) runs .goreleaser.yml, as sed edits it. It publishes nothing.
goreleaser = @sed -e 's|^dist: .*|dist: $(DIST)/plugin|' $(1) .goreleaser.yml | VERSION=$(VERSION) goreleaser release --snapshot --clean --timeout 6h --config -

TARGET = $(shell go env GOOS)_$(shell go env GOARCH)

archive: ## Put the static archives for this machine, or for TARGET=darwin_arm64, in dist/plugin/; needs goreleaser
	$(call goreleaser,-e 's|targets: .*|targets: [$(TARGET)]|' $(if $(filter linux_%,$(TARGET)),,-e 's|skip: false|skip: true|'))

release: packages ## Put the packages and the static archives for all six platforms in dist/
	$(call goreleaser)

# Windows differs most from Linux. Nothing runs the result, so it is compiled
# without optimisation or debug data, and with few garbage collections.
cross-compile: ## Check that the plugin compiles and links for Windows
	CGO_ENABLED=0 GOOS=windows GOARCH=amd64 go build -gcflags 'all=-N -l -dwarf=false -d=gcstart=400' -ldflags '-s -w' -o /dev/null .
