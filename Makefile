VERSION := $(shell cat .python-version)
PYTHON ?= python$(VERSION)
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

# Needs uv.
pins:
	uv pip compile pyproject.toml --extra test --universal --python-version $(VERSION) --upgrade --no-annotate \
		--custom-compile-command "make pins" --quiet -o requirements.txt

$(VENV)/.installed: pyproject.toml requirements.txt
	@command -v $(PYTHON) > /dev/null || { echo "There is no $(PYTHON). Install it, or name it: make PYTHON=/path/to/python"; exit 1; }
	test -x $(BIN)/pip || $(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --constraint requirements.txt --editable .
	touch $@

$(VENV)/.installed-for-tests: $(VENV)/.installed
	$(BIN)/pip install --quiet --requirement requirements.txt
	touch $@
