PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: quickstart test pins

quickstart: $(VENV)/.installed
	$(BIN)/jaxgan train quickstart

test: $(VENV)/.installed-for-tests
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/pytest -q -n auto --maxprocesses 4

# Needs uv. Each Python version gets the newest releases that it can run.
pins:
	uv pip compile pyproject.toml --extra test --universal --python-version 3.11 --upgrade --no-annotate \
		--custom-compile-command "make pins" --quiet -o requirements.txt

$(VENV)/.installed: pyproject.toml requirements.txt
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("jaxgan needs Python 3.11 or later. Name one: make PYTHON=python3.12")'
	test -x $(BIN)/pip || $(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --constraint requirements.txt --editable .
	touch $@

$(VENV)/.installed-for-tests: $(VENV)/.installed
	$(BIN)/pip install --quiet --requirement requirements.txt
	touch $@
