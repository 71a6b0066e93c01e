# The pinned programs that the demo and the tests run. They have Go modules of
# their own here, so that none of their dependencies reach the provider's go.mod.
# Where both need a module, keep its version the same: it is then compiled once.

pinned = $(shell awk '$$1 == "$(2)" { print $$2; exit } $$2 == "$(2)" { print $$3; exit }' .tools/$(1)/go.mod)
PULUMI_VERSION     := $(call pinned,pulumi,github.com/pulumi/pulumi/pkg/v3)
YAML_HOST_VERSION  := $(call pinned,pulumi,github.com/pulumi/pulumi-yaml)
KUBERNETES_VERSION := $(call pinned,kubernetes,k8s.io/kubernetes)

TOOLS := bin/pulumi bin/pulumi-language-yaml bin/kube-apiserver bin/kube-controller-manager

# A file in bin/ was built here, and a link leads to a program that was ready
# made. What a link leads to can change or go, so every run checks it again.
.PHONY: $(shell find $(TOOLS) -type l 2>/dev/null)

# Empty, it turns the download off.
KUBERNETES_URL ?= https://dl.k8s.io
# The provider runs under an older CLI, but the tests read what the pinned one prints.
OLDEST_PULUMI = $(if $(filter test% fixtures bench demo-svg,$(MAKECMDGOALS)),$(PULUMI_VERSION),v3.217.0)
# The host cannot tell its own version, so it is judged by the SDK that it was built with.
OLDEST_HOST_SDK := v3.206.0

# $(call ready_made,VERSION) links the target, or fails if it must be built.
ready_made = FROM_SOURCE='$(FROM_SOURCE)' KUBERNETES_URL='$(KUBERNETES_URL)' OLDEST_HOST_SDK=$(OLDEST_HOST_SDK) \
	sh .tools/ready-made.sh $(@F) $(1)

# $(call not_inlined,PACKAGES) compiles them in a third less time. Only for code that no test keeps busy.
not_inlined = $(foreach package,$(1),-gcflags '$(package)=-l $(GCFLAGS)')

# The CLI's commands, and what it needs for `pulumi api` and for the clouds.
PULUMI_IDLE := github.com/pulumi/pulumi/pkg/v3/cmd/... github.com/pb33f/... github.com/Azure/... cloud.google.com/... \
	google.golang.org/api/... github.com/aws/aws-sdk-go-v2/service/iam/... github.com/aws/aws-sdk-go-v2/service/kms/...

# The tag leaves out Envoy's API, which only Google Cloud Storage over gRPC needs. Pulumi uses HTTP.
bin/pulumi: .tools/pulumi/go.mod
	@$(call ready_made,$(OLDEST_PULUMI)) || { \
		echo "Building the Pulumi CLI $(PULUMI_VERSION) from source (once; about 2 minutes on 2 cores)"; \
		$(GO_BUILD) -C .tools/pulumi -o $(CURDIR)/$@ -tags disable_grpc_modules $(call not_inlined,$(PULUMI_IDLE)) \
			-ldflags '-s -w -X github.com/pulumi/pulumi/sdk/v3/go/common/version.Version=$(PULUMI_VERSION)' \
			github.com/pulumi/pulumi/pkg/v3/cmd/pulumi; }

bin/pulumi-language-yaml: .tools/pulumi/go.mod | bin/pulumi
	@$(call ready_made,$(OLDEST_HOST_SDK)) || { \
		echo "Building Pulumi's YAML host $(YAML_HOST_VERSION) from source (once; a few seconds after the CLI)"; \
		$(GO_BUILD) -C .tools/pulumi -o $(CURDIR)/$@ -ldflags '-s -w' \
			github.com/pulumi/pulumi-yaml/cmd/pulumi-language-yaml; }

# Fakes, constructors of informers, and what belongs to the scheduler, the kubelet, volumes and devices.
KUBERNETES_IDLE := k8s.io/.../fake k8s.io/client-go/informers/... k8s.io/dynamic-resource-allocation/... github.com/google/cadvisor/... \
	$(patsubst %,k8s.io/kubernetes/%/...,cmd pkg/generated pkg/scheduler pkg/kubelet pkg/volume pkg/apis/resource pkg/registry/resource) \
	$(patsubst %,k8s.io/kubernetes/pkg/controller/%...,certificates cronjob device endpoint job nodeipam resource storageversion volume)

# One download holds both programs.
bin/kube-controller-manager: | bin/kube-apiserver
bin/kube-apiserver bin/kube-controller-manager: .tools/kubernetes/go.mod
	@$(call ready_made,$(KUBERNETES_VERSION)) || { \
		echo "Building $(@F) $(KUBERNETES_VERSION) from source (once; up to 3 minutes on 2 cores)"; \
		$(GO_BUILD) -C .tools/kubernetes -o $(CURDIR)/$@ $(call not_inlined,$(KUBERNETES_IDLE)) \
			-ldflags '-s -w -X k8s.io/component-base/version.gitVersion=$(KUBERNETES_VERSION)' \
			k8s.io/kubernetes/cmd/$(@F); }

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
