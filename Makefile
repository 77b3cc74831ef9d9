PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
INSTALLED := $(VENV)/.installed
PEERS := $(VENV)/.peers

.PHONY: install demo paper figures test lint bench bench-tv
.DEFAULT_GOAL := install

install: $(INSTALLED)

# The installed package holds a copy of conf/, so a change there installs it again.
$(INSTALLED): pyproject.toml constraints.txt $(shell find conf -name '*.yaml')
	test -x $(BIN)/pip || $(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@

include $(wildcard make/*.mk)
