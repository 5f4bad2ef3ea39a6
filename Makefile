# Each target makes its own environment. Choose the interpreter with PYTHON=python3.12.
PYTHON ?= python3
BIN := $(if $(filter Windows_NT,$(OS)),Scripts,bin)
DEV := .venv/$(BIN)
DEMO := .venv-demo/$(BIN)

.PHONY: demo test lint

demo: .venv-demo/installed
	$(DEMO)/contexteval demo

test: .venv/installed
	$(DEV)/python -m pytest -n auto -ra $(ARGS)

lint: .venv/installed
	$(DEV)/ruff check .
	$(DEV)/ruff format --check .
	$(DEV)/mypy
	$(DEV)/lint-imports

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(DEV)/python -m pip install --quiet uv
	$(DEV)/uv pip install --quiet --python .venv --compile-bytecode -e . --group test --group lint
	touch $@

.venv-demo/installed: pyproject.toml
	$(PYTHON) -m venv .venv-demo
	$(DEMO)/python -m pip install --quiet --editable ".[demo]"
	touch $@
