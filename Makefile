TF_ENV ?= staging
PLAYBOOK ?=
LIMIT ?=
TAGS ?=
BENCH ?=
ROWS ?=
# Another program for the sandbox and the thin targets, as in `make check BAOBAB=baobab`.
BAOBAB ?= cargo run --quiet --locked --package baobab --

export PATH := $(CURDIR)/.tools/bin:$(PATH)

# A limit such as `web:!app1` or `web:&dns` must reach Ansible as it was typed.
quoted = '$(subst ','\'',$(1))'
narrowed = $(if $(PLAYBOOK),$(call quoted,$(PLAYBOOK))) $(if $(LIMIT),--limit $(call quoted,$(LIMIT))) \
	$(if $(TAGS),--tags $(call quoted,$(TAGS)))

.PHONY: help sandbox sandbox-setup sandbox-build test test-quick test-ansible test-vm lint crash-test bench dist schema
.PHONY: release release-again tf-init tf-plan tf-apply tf-inventory check deploy

help: ## List these targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / { printf "  %-13s %s\n", $$1, $$2 }' Makefile

sandbox: ## Install what is missing, and bring up three hosts in containers
	@scripts/setup build
	@$(MAKE) --no-print-directory -j2 sandbox-setup sandbox-build
	$(BAOBAB) up sandbox --yes
	@scripts/sandbox-tips

sandbox-setup:
	@scripts/setup sandbox

# Quiet, so that a question from sudo is not lost among Cargo's lines.
sandbox-build:
	@echo "building baobab; the first time takes a few minutes"
	@MAKEFLAGS= cargo build --quiet --locked --workspace

test: ## Install what is missing, then run the lints and tests
	@scripts/check test

test-quick: ## The unit tests, and the cheap tests of the binary
	@scripts/check quick

test-ansible: ## Compare baobab with plain ansible-playbook, on the oldest and the newest ansible-core; slow
	scripts/setup test
	failed=0; for end in oldest newest; do \
	  programs=$$(scripts/setup-ansible $$end) && BAOBAB_TEST_ANSIBLE=$$programs \
	    cargo test --locked --workspace --test cli -- --include-ignored differential::$(ROWS) || failed=1; \
	done; exit $$failed

test-vm: ## `up staging` on a real VM under QEMU; slow
	scripts/setup vm
	tests/vm/run

lint: ## The lints alone
	@scripts/check lint

crash-test: ## Cut `up`, backups and restores at every step and at random moments; play 1,000 random steps of users
	scripts/setup test
	BAOBAB_CRASH_TEST=full cargo test --locked --workspace --test cli -- crash:: sequences:: --nocapture --test-threads 1

bench: ## Measure a release build; BENCH=scale runs one part
	scripts/setup test
	cargo build --locked --release --workspace
	python3 bench/run.py $(BENCH)

dist: ## An archive and a .deb in dist/
	@scripts/dist

schema: ## Write the settings' JSON Schema again
	cargo run --quiet --locked --package baobab -- schema >baobab.schema.json.new
	mv baobab.schema.json.new baobab.schema.json

release: ## Record the shipped lab, as a base for later upgrades
	@scripts/record-release next $(BAOBAB)

release-again: ## The same, in the place of the newest release, if that is not out yet
	@scripts/record-release again $(BAOBAB)

tf-init: ## terraform init in TF_ENV
	$(BAOBAB) tf $(TF_ENV) -- init

tf-plan: ## terraform plan in TF_ENV
	$(BAOBAB) tf $(TF_ENV) -- plan

tf-apply: ## terraform apply in TF_ENV; a protected one needs CONFIRM=ITS_NAME
	$(BAOBAB) tf $(TF_ENV) $(if $(CONFIRM),--confirm=$(CONFIRM)) -- apply

tf-inventory: ## Write TF_ENV's inventory and zones from its state
	$(BAOBAB) inventory $(TF_ENV)

check: ## What deploy would change; takes PLAYBOOK, LIMIT and TAGS
	$(BAOBAB) deploy $(TF_ENV) $(strip $(narrowed)) --check

deploy: ## Run Ansible on TF_ENV; takes PLAYBOOK, LIMIT and TAGS
	$(BAOBAB) deploy $(TF_ENV) $(strip $(narrowed))
