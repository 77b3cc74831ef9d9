DEEPINV ?= $(VENV)/deepinv

.PHONY: deepinv test-deepinv bench-ct-modern

# An environment of its own: torchvision must match torch, and wherever it is installed it slows every job's start.
deepinv: $(DEEPINV)/.deepinv

$(DEEPINV)/.deepinv: pyproject.toml constraints.txt
	test -x $(DEEPINV)/bin/pip || $(PYTHON) -m venv $(DEEPINV)
	grep -v '^torch==' constraints.txt > $(DEEPINV)/constraints.txt
	$(DEEPINV)/bin/pip install --quiet --constraint $(DEEPINV)/constraints.txt --editable '.[dev,deepinv]'
	touch $@

# Only the files that have such tests are named, since importing all the others takes long.
test-deepinv: export CUDA_VISIBLE_DEVICES :=
test-deepinv: deepinv
	OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 $(DEEPINV)/bin/pytest -m 'deepinv and not gpu' \
		$$(grep -rl --include='test_*.py' mark.deepinv tests)

bench-ct-modern: deepinv | $(CHEST)
	$(DEEPINV)/bin/proxlab -m experiment=ct_modern_chest data.path="$(CHEST)" out=outputs/ct_modern/chest
	$(DEEPINV)/bin/proxlab -m experiment=ct_modern out=outputs/ct_modern/ellipses
	$(DEEPINV)/bin/proxlab-report runs=outputs/ct_modern overwrite=true
