VENV ?= .venv
BIN := $(abspath $(VENV))/bin
PYTEST_ARGS ?= -n 5
SEED ?= $(shell git rev-parse --short HEAD)
COLLECTIONS := $(abspath .cache/collections)
# Every process shares one store of bytecode, so that pip need not compile what is never imported.
export PYTHONPYCACHEPREFIX := $(abspath .cache/bytecode)
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo unit test test-all test-sample test-area test-versions lint bench lab

demo: $(VENV)/installed
	@$(BIN)/python -m tests.lab demo

unit: $(VENV)/installed
	$(BIN)/python -m pytest --quiet -n 2 --cov=plugins --cov-report= tests/unit
	@echo "The unit tests run $$($(BIN)/coverage report --format=total)% of the lines in plugins/."

test: lint unit
	$(BIN)/python -m tests.lab test -m main $(PYTEST_ARGS)

test-all: $(VENV)/installed
	$(BIN)/python -m tests.lab test -m "not main" $(PYTEST_ARGS)
	$(MAKE) test-versions

test-sample:
	$(MAKE) test-all PYTEST_ARGS="$(PYTEST_ARGS) --sample=$(SEED)"

test-area: $(VENV)/installed
	$(BIN)/python -m tests.lab test-area "$(AREA)" $(PYTEST_ARGS)

test-versions: $(VENV)/installed
	$(BIN)/python -m tests.lab test-versions $(PYTEST_ARGS)

lint: $(VENV)/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/python -m tests.lab lint-workflows
	$(BIN)/python -c 'from tests.lab import environment; environment.link_collection()'
	PATH="$(BIN):$$PATH" ANSIBLE_COLLECTIONS_PATH="$(COLLECTIONS)" ANSIBLE_HOME=.cache/ansible ansible-lint </dev/null

bench: $(VENV)/installed
	$(BIN)/python -m tests.lab bench $(BENCH_ARGS)

lab: $(VENV)/installed
	@$(BIN)/python -m tests.lab up

$(VENV)/installed: requirements.txt tests/requirements.txt tests/lab/make-venv
	@tests/lab/make-venv "$(VENV)" $(PYTHON)
	$(BIN)/python -m pip install --quiet --no-compile -r tests/requirements.txt
	@touch $@
