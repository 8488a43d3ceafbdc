# Each target makes the environment that it needs. PYTHON=python3.13 chooses the interpreter for a new one.
PYTHON ?= python3
VENV := .venv
BIN := $(VENV)/bin
INSTALLED := $(VENV)/.installed
# ruff finds Python by its extension, so a script without one has to be named.
CODE := . deploy/local-kafka
# The Kafka tests mostly wait, so four workers suit two cores. They come first, and the short tests fill the gaps.
PYTEST := $(BIN)/pytest --numprocesses 4 --dist loadfile --no-loadscope-reorder
# The tests start hundreds of processes, and each would compile the source again if it could not keep the bytecode.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: help install demo test test-all quick lint format

help:
	@echo "make demo     map simulated pumps, with no broker (ARGS go to argand demo)"
	@echo "make test     run the tests (ARGS go to pytest); those on Kafka need Java 17+ and Maven"
	@echo "make test-all run the slow tests and further seeds too, as before a release"
	@echo "make quick    run the tests that need no broker and no browser"
	@echo "make lint     check style and types"
	@echo "make format   format the code"
	@echo "make install  only make $(VENV)"

install: $(INSTALLED)

demo: install
	$(BIN)/argand demo $(ARGS)

test: install
	$(PYTEST) -m 'not slow' $(ARGS)

test-all: install
	$(PYTEST) $(ARGS)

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

# pip would compile the bytecode on one core. Some packages ship templates that do not compile, which is no failure.
$(INSTALLED): pyproject.toml constraints.txt | $(BIN)/pip
	$(BIN)/pip install --quiet --no-compile -c constraints.txt -e '.[dev]'
	@$(BIN)/python -W ignore -m compileall -qq -j0 -x '/tests/' $(VENV)/lib || true
	@touch $@
