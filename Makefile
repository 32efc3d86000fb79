# `make PYTHON=python3.12 test` chooses the interpreter. By default it is the newest one at hand.
CANDIDATES = $(foreach minor,15 14 13 12 11,python3.$(minor)) python3 $(wildcard $(HOME)/.pyenv/versions/3.*/bin/python)
PYTHON ?= $(shell for python in $(CANDIDATES); do \
	$$python -c 'import ensurepip, sys; sys.version_info >= (3, 11) and print(sys.hexversion, sys.executable)' 2>/dev/null; \
	done | sort -n | tail -n 1 | cut -d ' ' -f 2-)
VENV = .venv
BIN = $(VENV)/bin
PYTEST = $(BIN)/pytest -q -n auto --maxprocesses 4

.PHONY: demo test bounds oldest lint benchmark

demo: $(VENV)/installed
	$(BIN)/gbcli train configs/binary.toml
	$(BIN)/gbcli predict configs/binary.toml data/breast_cancer.test | head -n 5
	$(BIN)/gbcli dump configs/binary.toml | head -n 12

test: $(VENV)/installed-dev
	$(PYTEST)

bounds: $(VENV)/installed-dev
	NUMBA_BOUNDSCHECK=1 $(PYTEST) -m kernels

# The tests, with each dependency at its lower bound. Those releases need PYTHON=python3.11 or 3.12.
oldest:
	mkdir -p build
	grep -oE '"[a-z0-9-]+>=[0-9.]+' pyproject.toml | sed 's/"//; s/>=/==/' > build/oldest.txt
	$(MAKE) test VENV=build/oldest PINS="--constraint build/oldest.txt"

lint: $(VENV)/installed-dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

benchmark: $(VENV)/installed
	$(BIN)/python -m benchmarks.training

$(BIN)/python:
	@test -n "$(PYTHON)" || { echo "gbcli needs Python 3.11 or later, with its venv module" >&2; exit 1; }
	"$(PYTHON)" -m venv $(VENV)

$(VENV)/installed: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

$(VENV)/installed-dev: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet $(PINS) --editable '.[dev]'
	touch $@ $(VENV)/installed
