# `make PYTHON=python3.12 test` chooses the interpreter. By default it is the newest one at hand.
CANDIDATES = $(foreach minor,15 14 13 12 11,python3.$(minor)) python3 $(wildcard $(HOME)/.pyenv/versions/3.*/bin/python)
PYTHON ?= $(shell for python in $(CANDIDATES); do \
	$$python -c 'import ensurepip, sys; sys.version_info >= (3, 11) and print(sys.hexversion, sys.executable)' 2>/dev/null; \
	done | sort -n | tail -n 1 | cut -d ' ' -f 2-)
BIN = .venv/bin
PYTEST = $(BIN)/pytest -q -n auto --maxprocesses 4

.PHONY: demo test bounds lint benchmark

demo: .venv/installed
	$(BIN)/gbcli train configs/binary.toml
	$(BIN)/gbcli predict configs/binary.toml data/breast_cancer.test | head -n 5
	$(BIN)/gbcli dump configs/binary.toml | head -n 12

test: .venv/installed-dev
	$(PYTEST)

bounds: .venv/installed-dev
	NUMBA_BOUNDSCHECK=1 $(PYTEST) -m kernels

lint: .venv/installed-dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

benchmark: .venv/installed
	$(BIN)/python -m benchmarks.training

$(BIN)/python:
	@test -n "$(PYTHON)" || { echo "gbcli needs Python 3.11 or later, with its venv module" >&2; exit 1; }
	"$(PYTHON)" -m venv .venv

.venv/installed: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

.venv/installed-dev: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable '.[dev]'
	touch $@ .venv/installed
