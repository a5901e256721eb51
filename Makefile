# e2e, lint and bench install their programs with test/tools, which needs root.
export CGO_ENABLED := 0
modules := . test deploy/image
with_tools = tools=$$(test/tools) && export PATH="$$tools:$$PATH" &&
# These start first, so that the others run beside them.
slowest := ./e2e/move ./e2e/install ./e2e/rollout ./e2e/fix ./e2e/kubevirt ./e2e/cluster
# A lab spends much of its time waiting, so three packages at once keep two cores busy.
E2E_PACKAGES_AT_ONCE ?= 3
FUZZTIME ?= 20s

.PHONY: build test e2e lint generate fuzz bench release help

build: ## Build bin/reroot
	go build -o bin/reroot ./cmd/reroot

test: ## Run the tests that need no root and no cluster
	go test ./...

e2e: build ## Install the lab's programs and run the end-to-end tests, as root
	$(with_tools) go test -C deploy/image -vet=off ./... && \
	  REROOT_BIN='$(CURDIR)/bin/reroot' go test -C test -vet=off -count=1 -p $(E2E_PACKAGES_AT_ONCE) -timeout 31m $(slowest) ./...

# Its cache remembers findings by absolute path, so one that checkouts share reports another's files.
lint: export GOLANGCI_LINT_CACHE := $(CURDIR)/bin/lint-cache
lint: ## Run go vet and golangci-lint on all code
	$(with_tools) for module in $(modules); do \
	  (cd $$module && go vet ./... && golangci-lint run --allow-parallel-runners ./...) || exit; \
	done

generate: ## Rewrite the files and the parts of the manual that are made from the code
	go test ./internal/node/distro -run Generated -update # the others read its presets
	go test ./cmd/reroot ./deploy ./internal/cluster/doctor -run Generated -update

fuzz: ## Run every fuzz test for FUZZTIME
	git grep -E '^func Fuzz' -- '*_test.go' | sed -E 's|^(.*)/[^/]*:func (\w+).*|\1 \2|' | while read -r dir name; do \
	  go test -C $$dir -run '^$$' -fuzz "^$$name$$" -fuzztime $(FUZZTIME) -fuzzminimizetime 1x || exit; \
	done

bench: ## Time fix beside sed, yq and kustomize; REROOT_CORPUS names the manifests
	$(with_tools) go test ./internal/files/pipeline -run '^$$' -bench Peers -benchtime 5s -timeout 30m

release: ## Build archives and packages for every platform into dist/
	goreleaser release --clean --snapshot

help: ## List the targets
	@sed -nE 's/^([a-z0-9-]+):.*## (.*)/\1\t\2/p' $(MAKEFILE_LIST) | expand -t 12

include deploy/image.mk
