RUNS ?= outputs
PROJECT ?= proxlab

.PHONY: sync dashboard test-slurm test-gpu bench-sweep
bench: bench-sweep

sync: $(INSTALLED)
	$(BIN)/python -m proxlab.bench.tracking.upload sync "$$RUNS"
sync: export RUNS := $(RUNS)

dashboard: $(INSTALLED)
	$(BIN)/python -m proxlab.bench.tracking.upload dashboard "$(PROJECT)" $(ENTITY)

# Needs Debian's slurm-wlm and munge. The tests start a cluster of their own on loopback, and stop it.
test-slurm: $(INSTALLED)
	$(BIN)/pytest -m slurm tests/runner

test-gpu: $(INSTALLED)
	$(BIN)/pytest -m gpu

bench-sweep: $(INSTALLED)
	$(BIN)/python benchmarks/sweep.py
