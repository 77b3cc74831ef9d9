PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
INSTALLED := $(VENV)/.installed
PEERS := $(VENV)/.peers
CUDA := $(VENV)/.cuda
PARALLEL = hydra/launcher=joblib hydra.launcher.n_jobs=$(JOBS)
# How many jobs run at once, to stay under 2 GB: the deepest lpgd_lpgd takes 0.9 GB.
demo: JOBS ?= 2
paper: JOBS ?= 1
# More overrides for the sweeps of both, such as OVERRIDES=seed=0,1,2.
OVERRIDES =

.PHONY: install demo paper figures test test-ptx test-gpu lint bench bench-tv bench-deep bench-report bench-timings bench-gpu
.DEFAULT_GOAL := install

install: $(INSTALLED)

$(INSTALLED): pyproject.toml constraints.txt
	test -x $(BIN)/pip || $(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@

$(PEERS) $(CUDA): $(VENV)/.%: $(INSTALLED)
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[$*]'
	touch $@

# Finished jobs are skipped, so running either again only finishes what is left.
demo: $(INSTALLED)
	$(BIN)/proxlab -m experiment=demo $(PARALLEL) out=outputs/demo $(OVERRIDES)
	$(BIN)/proxlab-report runs=outputs/demo overwrite=true

paper: $(INSTALLED)
	for name in simulation iterative norm_ratio inexact_prox; do \
		$(BIN)/proxlab -m experiment=$$name $(PARALLEL) out=outputs/paper/$$name $(OVERRIDES) || exit; \
	done
	$(BIN)/proxlab-report runs=outputs/paper overwrite=true

figures: $(INSTALLED)
	$(BIN)/proxlab-report runs=outputs overwrite=true

# These tests expect the CPU, even on a machine where trainer=default would take a GPU.
test test-oldest test-slurm: export CUDA_VISIBLE_DEVICES :=

test: $(INSTALLED)
	OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 $(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist loadfile

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: bench-tv bench-deep bench-report

# Several benchmarks read real data, which by default lie where .ci/run expects them.
bench-%: export PROXLAB_TEST_DATA ?= $(realpath ../shared)

bench-tv: $(PEERS)
	$(BIN)/python benchmarks/prox.py
	$(BIN)/python benchmarks/solve.py
	$(BIN)/python benchmarks/demo.py
	$(BIN)/python benchmarks/networks.py

bench-deep: $(INSTALLED)
	$(BIN)/python benchmarks/deep_networks.py

bench-report: $(INSTALLED)
	$(BIN)/python benchmarks/report.py

bench-timings: $(INSTALLED)
	$(BIN)/python benchmarks/timings.py

test-ptx: $(CUDA)
	$(BIN)/pytest -m ptx tests/tv/test_prox_cuda.py

test-gpu: $(CUDA)
	$(BIN)/pytest -m 'gpu and not deepinv'

bench-gpu: $(CUDA)
	$(BIN)/python benchmarks/gpu.py

include $(wildcard make/*.mk)
