# The pinned programs that the demo and the tests run. Each has a Go module of
# its own here, so that none of their dependencies reach the provider's go.mod.

pinned = $(shell awk '$$1 == "$(2)" { print $$2; exit } $$2 == "$(2)" { print $$3; exit }' .tools/$(1)/go.mod)
PULUMI_VERSION     := $(call pinned,pulumi,github.com/pulumi/pulumi/pkg/v3)
YAML_HOST_VERSION  := $(call pinned,pulumi-yaml,github.com/pulumi/pulumi-yaml)
KUBERNETES_VERSION := $(call pinned,kubernetes,k8s.io/kubernetes)

TOOLS := bin/pulumi bin/pulumi-language-yaml bin/kube-apiserver bin/kube-controller-manager

bin/pulumi: .tools/pulumi/go.mod
	@echo "Building the Pulumi CLI $(PULUMI_VERSION) from source (once; about 5 minutes on 2 cores)"
	@go build -C .tools/pulumi -o $(CURDIR)/$@ \
		-ldflags '-s -w -X github.com/pulumi/pulumi/sdk/v3/go/common/version.Version=$(PULUMI_VERSION)' \
		github.com/pulumi/pulumi/pkg/v3/cmd/pulumi

bin/pulumi-language-yaml: .tools/pulumi-yaml/go.mod
	@echo "Building Pulumi's YAML host $(YAML_HOST_VERSION) from source (once; about 1 minute on 2 cores)"
	@go build -C .tools/pulumi-yaml -o $(CURDIR)/$@ -ldflags '-s -w' \
		github.com/pulumi/pulumi-yaml/cmd/pulumi-language-yaml

bin/kube-%: .tools/kubernetes/go.mod
	@echo "Building kube-$* $(KUBERNETES_VERSION) from source (once; up to 6 minutes on 2 cores)"
	@go build -C .tools/kubernetes -o $(CURDIR)/$@ \
		-ldflags '-s -w -X k8s.io/component-base/version.gitVersion=$(KUBERNETES_VERSION)' \
		k8s.io/kubernetes/cmd/kube-$*

# What checks and packs the TypeScript and the Python. `make test` needs neither.
NODE_BIN       := .tools/node/node_modules/.bin
NODE_TOOLS     := .tools/node/node_modules/.package-lock.json
PYTHON_BIN     := .tools/python/venv/bin
PYTHON_TOOLS   := .tools/python/venv/installed
PYTHON_SOURCES := examples/python provider/e2e/testdata/python .tools/python/record.py

$(NODE_TOOLS): .tools/node/package-lock.json
	@cd .tools/node && npm ci --no-audit --no-fund --loglevel error

$(PYTHON_TOOLS): .tools/python/requirements.txt
	@python3 -m venv --clear .tools/python/venv
	@$(PYTHON_BIN)/pip install --quiet --requirement $< && touch $@
