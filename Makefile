# Run `make` for the list of targets. CI calls the same ones.
.DEFAULT_GOAL := help
.PHONY: help build provider simulator demo demo-down test test-slow bench lint generate check-generated

BIN := $(CURDIR)/bin
export PATH := $(BIN):$(PATH)

VERSION := $(shell sed -n 's/^var Version = "\(.*\)"/\1/p' provider/provider.go)
EXAMPLE ?= yaml
LDFLAGS := -s -w
GO_TEST := go test -ldflags '$(LDFLAGS)' -timeout 30m $(TESTFLAGS)

include .tools/tools.mk

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / { printf "  make %-16s %s\n", $$1, $$2 }' Makefile

build: provider simulator $(TOOLS) ## Put the provider, talos-sim and the pinned tools in bin/

provider:
	@test -e bin/pulumi-resource-talos-native || echo "Building the provider (about 7 minutes on 2 cores the first time)"
	@go build -ldflags '$(LDFLAGS)' -o bin/ ./provider/cmd/pulumi-resource-talos-native

simulator:
	@test -e bin/talos-sim || echo "Building talos-sim (about 2 minutes on 2 cores the first time)"
	@go build -ldflags '$(LDFLAGS)' -o bin/ ./provider/cmd/talos-sim

demo: build ## Run examples/yaml on simulated machines; KEEP=1 leaves it up, EXAMPLE= picks another
	@go build -o bin/ ./provider/e2e/cmd/nodetable
	@KEEP='$(KEEP)' sh examples/demo.sh up '$(EXAMPLE)'

demo-down: ## Stop what `make demo KEEP=1` left up
	@sh examples/demo.sh down

test: build ## Run the tests; TESTFLAGS=-v passes flags to go test
	@test -x bin/talosctl || command -v talosctl >/dev/null || echo "talosctl is not installed: the tests that run it will be skipped"
	$(GO_TEST) ./...

# Only the tests in files behind the tag run, since `make test` has the rest.
slow_files = $(shell grep -rl --include '*_test.go' '^//go:build slow' provider)
slow_tests = $(shell sed -n 's/^func \(Test[A-Za-z0-9_]*\).*/\1/p' $(slow_files) /dev/null | paste -s -d '|' -)

test-slow: build ## Run the long tests, which are behind the build tag `slow`
	@$(GO_TEST) -tags slow -run '^($(slow_tests))$$' $(addprefix ./,$(sort $(dir $(slow_files))))

bench: build ## Measure the speed targets, and print the ratios (about 20 minutes)
	@cd provider/e2e && go test -ldflags '$(LDFLAGS)' -timeout 2h -tags bench -run '^TestSpeed' $(TESTFLAGS)

lint: ## Run golangci-lint, which must be on PATH or in bin/
	env golangci-lint run --build-tags slow,bench ./...

# $(call generate,DIR) writes every generated file under DIR.
define generate
@bin/pulumi-resource-talos-native schema > bin/schema.json && mv bin/schema.json '$(1)/schema.json'
@go run -C .tools/pulumi -ldflags '-s -w' ./generate -schema '$(1)/schema.json' -version $(VERSION) -out '$(1)'
endef

generate: provider ## Write schema.json, the SDKs and docs/reference.md
	$(call generate,$(CURDIR))

check-generated: provider ## Fail if a generated file is out of date
	@rm -rf bin/.generated && mkdir bin/.generated
	$(call generate,$(BIN)/.generated)
	@for path in schema.json docs/reference.md sdk; do \
		diff -ru -x go.mod -x go.sum $$path bin/.generated/$$path || { echo "$$path is out of date: run make generate"; exit 1; }; \
	done
