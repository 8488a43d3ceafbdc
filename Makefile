# Each target makes the environment that it needs. PYTHON=python3.13 chooses the interpreter for a new one.
PYTHON ?= python3
VENV := .venv
BIN := $(VENV)/bin
INSTALLED := $(VENV)/.installed
# ruff finds Python by its extension, so a script without one has to be named.
CODE := . deploy/local-kafka

.PHONY: help install demo test quick lint format

help:
	@echo "make demo     map simulated pumps, with no broker (ARGS go to argand demo)"
	@echo "make test     run the tests (ARGS go to pytest); those on Kafka need Java 17+ and Maven"
	@echo "make quick    run the tests that need no broker and no browser, but for the slowest"
	@echo "make lint     check style and types"
	@echo "make format   format the code"
	@echo "make install  only make $(VENV)"

install: $(INSTALLED)

demo: install
	$(BIN)/argand demo $(ARGS)

# The Kafka tests mostly wait, so three workers suit two cores.
test: install
	$(BIN)/pytest --numprocesses 3 --dist loadfile $(ARGS)

quick: install
	$(BIN)/pytest --numprocesses 2 --dist worksteal -m 'not slow' --ignore tests/kafka --ignore tests/browser $(ARGS)

lint: $(INSTALLED)
	$(BIN)/ruff check $(CODE)
	$(BIN)/ruff format --check $(CODE)
	$(BIN)/mypy service

format: $(INSTALLED)
	$(BIN)/ruff format $(CODE)

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Python 3.11 or later is needed: set PYTHON to one.")'
	$(PYTHON) -m venv $(VENV)

$(INSTALLED): pyproject.toml constraints.txt | $(BIN)/pip
	$(BIN)/pip install --quiet -c constraints.txt -e '.[dev]'
	@touch $@
