# Each target sets up .venv first if it has to. Override the interpreter with PYTHON=python3.13.
ifeq ($(OS),Windows_NT)
PYTHON ?= python
BIN := .venv/Scripts
else
PYTHON ?= python3
BIN := .venv/bin
endif

.PHONY: demo test lint

demo: .venv/has-package
	$(BIN)/python examples/write_demo_data.py build/demo
	$(BIN)/svmtune tune build/demo/cancer.train --test build/demo/cancer.test -o build/demo/cancer.svm

test: .venv/has-tools
	$(BIN)/python -m pytest --numprocesses auto --maxprocesses 4 --dist worksteal

lint: .venv/has-tools
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

.venv/pyvenv.cfg:
	$(PYTHON) -m venv .venv

.venv/has-package: pyproject.toml | .venv/pyvenv.cfg
	$(BIN)/python -m pip install --quiet --editable .
	@echo > $@

.venv/has-tools: pyproject.toml | .venv/pyvenv.cfg
	$(BIN)/python -m pip install --quiet --editable ".[dev]"
	@echo > $@
