# `make run` and `make test` do all their own set-up, in .venv.
PYTHON ?= python3
BIN := .venv/bin
# Where it exists, this wrapper gives Ray a network of its own.
ISOLATE := $(wildcard ../shared/bin/loopback-only)

.PHONY: setup run test lint

setup: .venv/installed

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install -q --disable-pip-version-check -c constraints.txt -e '.[all,dev]'
	touch $@

run: setup
	$(ISOLATE) $(BIN)/python tune/tsp_a3c.py $(ARGS)

test: setup
	$(ISOLATE) $(BIN)/python -m pytest $(ARGS)

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
