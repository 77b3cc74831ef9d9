OLDEST ?= $(VENV)/oldest
TESTS ?= tests

.PHONY: test-oldest

# An environment of its own, in which each `>=` of pyproject.toml's dependencies has become `==`.
$(OLDEST)/.installed: pyproject.toml
	test -x $(OLDEST)/bin/pip || $(PYTHON) -m venv $(OLDEST)
	sed -nE '/^dependencies/,/^]/s/^ *"([A-Za-z0-9_.-]+)[^>]*>=([0-9.]+).*/\1==\2/p' $< > $(OLDEST)/bounds.txt
	$(OLDEST)/bin/pip install --quiet --constraint $(OLDEST)/bounds.txt --editable '.[dev]'
	touch $@

# Two releases of numba would keep replacing each other's compiled kernels in one cache.
test-oldest: $(OLDEST)/.installed
	NUMBA_CACHE_DIR=$(abspath $(OLDEST))/numba OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 $(OLDEST)/bin/pytest $(TESTS)
