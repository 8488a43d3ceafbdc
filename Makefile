# Each target makes the environment that it needs. PYTHON=python3.13 chooses the interpreter for a new one.
PYTHON ?= python3
VENV := .venv
BIN := $(VENV)/bin
INSTALLED := $(VENV)/.installed
FRESH_KERNELS := $(VENV)/.fresh-kernels
# ruff finds Python by its extension, so a script without one has to be named.
CODE := . deploy/local-kafka

.PHONY: help install demo test lint format

help:
	@echo "make demo     map simulated pumps, with no broker (ARGS go to argand demo)"
	@echo "make test     run the tests (ARGS go to pytest); those on Kafka need Java 17+ and Maven"
	@echo "make lint     check style and types"
	@echo "make format   format the code"
	@echo "make install  only make $(VENV)"

install: $(INSTALLED) $(FRESH_KERNELS)

demo: install
	$(BIN)/argand demo $(ARGS)

# The Kafka tests mostly wait, so three workers suit two cores.
test: install
	$(BIN)/pytest --numprocesses 3 --dist loadfile $(ARGS)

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

# Numba checks only a kernel's own file, so its cache would keep the old code of a callee from another file.
$(FRESH_KERNELS): $(shell find service/argand/model -name '*.py') | $(INSTALLED)
	@find service \( -name '*.nbi' -o -name '*.nbc' \) -delete
	@touch $@
