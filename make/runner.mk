RUNS ?= outputs
PROJECT ?= proxlab

.PHONY: sync dashboard test-slurm bench-sweep bench-start-up
bench: bench-sweep bench-start-up

sync: $(INSTALLED)
	$(BIN)/proxlab-wandb sync "$$RUNS"
sync: export RUNS := $(RUNS)

dashboard: $(INSTALLED)
	$(BIN)/proxlab-wandb dashboard "$(PROJECT)" $(ENTITY)

# Needs Debian's slurm-wlm and munge. The tests start a cluster of their own on loopback, and stop it.
test-slurm: $(INSTALLED)
	$(BIN)/pytest -m slurm tests/runner

bench-sweep: $(INSTALLED)
	$(BIN)/python benchmarks/sweep.py

bench-start-up: $(INSTALLED)
	$(BIN)/python benchmarks/start_up.py
