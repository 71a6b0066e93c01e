# Run `make` for the list of targets. CI calls the same ones.
.DEFAULT_GOAL := help
.PHONY: help build provider simulator demo demo-down test test-fast test-race test-slow test-faults fuzz fixtures bench lint generate check-generated
.PHONY: test-real lint-sdks demo-svg

BIN := $(CURDIR)/bin
export PATH := $(BIN):$(PATH)

# Every go command below gets the same settings, so that builds, tests, the linter
# and the static archives share one cache. Nothing here reads debug data, and the
# compiler collects no garbage until its heap has 400 MB.
GCFLAGS := -dwarf=false -d=gcstart=400
export GOFLAGS := $(shell go env GOFLAGS) -trimpath '-gcflags=all=$(GCFLAGS)'
export CGO_ENABLED := 0
# For the go command and the linker. It is not exported: the tests would inherit it.
GO_BUILD := GOGC=200 go build

VERSION := $(shell sed -n 's/^var Number = "\(.*\)"/\1/p' provider/internal/version/version.go)
EXAMPLE ?= yaml
LDFLAGS := -s -w
# The tests spend much of their time waiting, so more run at once than there are cores.
GO_TEST := go test -ldflags '$(LDFLAGS)' -timeout 40m -parallel 4 $(TESTFLAGS)

include .tools/tools.mk

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / { printf "  make %-16s %s\n", $$1, $$2 }' $(MAKEFILE_LIST)

build: provider simulator $(TOOLS) ## Put the provider, talos-sim and the tools in bin/; FROM_SOURCE=1 builds every tool

provider:
	@test -e bin/pulumi-resource-talos-native || echo "Building the provider (about 3 minutes on 2 cores the first time)"
	@$(GO_BUILD) -ldflags '$(LDFLAGS)' -o bin/ ./provider/cmd/pulumi-resource-talos-native

simulator:
	@test -e bin/talos-sim || echo "Building talos-sim (half a minute on 2 cores the first time)"
	@$(GO_BUILD) -ldflags '$(LDFLAGS)' -o bin/ ./provider/cmd/talos-sim

demo: build ## Run examples/yaml on simulated machines; KEEP=1 leaves it up, EXAMPLE= picks another
	@go build -o bin/ ./provider/e2e/cmd/nodetable
	@KEEP='$(KEEP)' sh examples/demo.sh up '$(EXAMPLE)'

demo-svg: build $(PYTHON_TOOLS) ## Record `make demo` as docs/demo.svg
	@$(PYTHON_BIN)/python .tools/python/record.py docs/demo.svg make demo

demo-down: ## Stop what `make demo KEEP=1` left up
	@sh examples/demo.sh down

test: build ## Run the tests; TESTFLAGS=-v passes flags to go test
	@test -x bin/talosctl || command -v talosctl >/dev/null || echo "talosctl is not installed: the tests that run it will be skipped"
	$(GO_TEST) ./...

# Under -short a test that starts the simulator skips itself. Only the packages
# that test the simulator or drive the Pulumi CLI are left out.
test-fast: ## Run the tests that need no simulator, and build no tool
	@$(GO_TEST) -short $$(go list ./... | grep -Ev '/provider/(e2e|sim|cmd)(/|$$)')

# $(call tests_in,FILES) is a pattern for -run.
tests_in = ^($(shell sed -n 's/^func \(Test[A-Za-z0-9_]*\).*/\1/p' $(1) /dev/null | paste -s -d '|' -))$$

# -race compiles every dependency again, and none can be left out: the detector
# would miss their locks and atomics. Without optimisation they compile sooner.
RACE := -race -gcflags 'all=-N -l $(GCFLAGS)' -gcflags 'std=$(GCFLAGS)' -gcflags 'github.com/talos-native/...='
# Between them these cover the run loop, parallel steps, a destroy, a cancellation and a panic.
raced_files = $(addprefix provider/internal/reconcile/,create_test.go health_test.go panic_test.go)

# The planner starts no goroutine, so a few histories do for it: its stories would take a minute.
test-race: build ## Run the engine's tests under the race detector; needs a C compiler
	CGO_ENABLED=1 $(GO_TEST) $(RACE) ./provider/internal/observe ./provider/internal/kube
	CGO_ENABLED=1 $(GO_TEST) $(RACE) ./provider/internal/render -run '$(call tests_in,provider/internal/render/many_test.go)'
	CGO_ENABLED=1 $(GO_TEST) $(RACE) ./provider/internal/plan -skip TestStories -rapid.checks 50
	CGO_ENABLED=1 $(GO_TEST) $(RACE) ./provider/internal/reconcile -run '$(call tests_in,$(raced_files))'

# Only the tests in files behind the tag run, since `make test` has the rest.
slow_files = $(shell grep -rl --include '*_test.go' '^//go:build slow$$' provider)

test-slow: build ## Run the long tests, which are behind the build tag `slow`
	@$(GO_TEST) -tags slow -run '$(call tests_in,$(slow_files))' $(addprefix ./,$(sort $(dir $(slow_files))))

test-real: provider bin/pulumi bin/pulumi-language-yaml ## WIPE the blank Talos machines at ADDRESSES=a,b,... to test on them
	@test -n '$(ADDRESSES)' || { echo "Give two or more machines in maintenance mode: make test-real ADDRESSES=192.0.2.11,192.0.2.12"; exit 2; }
	@echo "This installs Talos on these machines and WIPES them: $(ADDRESSES)"
	@if [ -t 0 ]; then printf 'Type "wipe" to go on: '; read -r answer; [ "$$answer" = wipe ] || { echo "Nothing was changed."; exit 1; }; fi
	@cd provider/e2e && go test -ldflags '$(LDFLAGS)' -timeout 0 -tags real -v -run '^TestOnProvidedMachines$$' \
		-addresses '$(ADDRESSES)' -talos-version '$(TALOS)' -kubernetes-version '$(KUBERNETES)' -install-disk '$(DISK)'

# The cases that CI has no room for are behind the tag `faults`, alone or with `slow`.
fault_files = $(shell grep -rl --include '*_test.go' '^//go:build .*faults' provider)

test-faults: build ## Run the longest cases, play every Pulumi operation, and kill each of ours at every call (over an hour)
	$(GO_TEST) -tags slow,faults -run '$(call tests_in,$(fault_files))' $(addprefix ./,$(sort $(dir $(fault_files))))
	cd provider/e2e && go test -ldflags '$(LDFLAGS)' -timeout 6h -tags slow -run '^TestNoPulumiOperation' -sweep $(TESTFLAGS)
	cd provider/internal/reconcile && go test -ldflags '$(LDFLAGS)' -timeout 6h -tags slow -run '^TestAKillAtAnyCall' -sweep $(TESTFLAGS)
	cd provider/hetzner && go test -ldflags '$(LDFLAGS)' -timeout 6h -tags slow -run 'Kill.*AtAnyCall' -sweep $(TESTFLAGS)

FUZZTIME ?= 1m
FUZZSEED ?= $(shell date +%s)

# The -fuzz flag of `go test` would compile every dependency again, with coverage
# counters. So only our own parsers get them, and the test binary gets the flag.
FUZZED := $(foreach package,cluster pki render,-gcflags 'github.com/talos-native/pulumi-talos-native/provider/internal/$(package)=-d=libfuzzer')

fuzz: ## Run Go's fuzzer on each parser for FUZZTIME, such as 5m or 10000x; FUZZSEED repeats a run
	@corpus=$$(mktemp -d) && trap 'rm -rf "$$corpus"' EXIT && seed=$(FUZZSEED) && \
	grep -r --include '*_test.go' -o '^func Fuzz[A-Za-z]*' provider | while IFS=': ' read -r file _ target; do \
		echo "$$target, with FUZZSEED=$$seed"; \
		go test -C "$$(dirname $$file)" -ldflags '$(LDFLAGS)' $(FUZZED) -exec "env GODEBUG=fuzzseed=$$seed" -run '^$$' -parallel 1 -timeout 0 \
			-args -test.fuzz "^$$target\$$" -test.fuzztime '$(FUZZTIME)' -test.fuzzminimizetime 100x -test.fuzzcachedir "$$corpus" || exit 1; \
	done

fixtures: build ## Export the stack of each example that has no fixture yet
	$(GO_TEST) -tags slow ./provider/e2e -run '^Test(AStackOfAnEarlierVersion|The.*SDK|TheAutomationExample)' -write-fixtures

bench: build ## Measure the speed targets, and print the ratios (about 15 minutes)
	@cd provider/e2e && go test -ldflags '$(LDFLAGS)' -timeout 2h -tags bench -run '^TestSpeed' $(TESTFLAGS)

# The linter's cache holds findings by absolute path. One that checkouts shared
# would report another's files, and miss their nolint directives once it is gone.
export GOLANGCI_LINT_CACHE := $(BIN)/.lint-cache

lint: ## Run golangci-lint, which must be on PATH or in bin/
	env golangci-lint run --build-tags slow,faults,bench,real ./...

lint-sdks: $(NODE_TOOLS) $(PYTHON_TOOLS) ## Check the SDKs, the examples, the generator and .goreleaser.yml; needs Node.js and Python
	$(NODE_BIN)/tsc --strict --project .tools/node
	$(PYTHON_BIN)/ruff check --config .tools/python/ruff.toml $(PYTHON_SOURCES)
	$(PYTHON_BIN)/ruff format --diff --config .tools/python/ruff.toml $(PYTHON_SOURCES)
	$(PYTHON_BIN)/mypy --config-file .tools/python/mypy.ini $(PYTHON_SOURCES)
	go build -C sdk/go ./...
	@# The other linters would analyse all of Pulumi again for each module, a minute each.
	for module in examples/go examples/automation .tools/pulumi; do \
		(cd $$module && golangci-lint run --allow-parallel-runners --enable-only errcheck,ineffassign,misspell,revive ./...) || exit; \
	done
	env goreleaser check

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

include .tools/release.mk
