PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
PYTEST := $(BIN)/pytest -n auto --maxprocesses 4 --dist loadgroup --no-loadscope-reorder

# The tests start many processes, and each would compile the source again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo quick test lint bench docs constraints clean

demo: $(VENV)/.product ## Run the nightly flow on a synthetic fleet
	$(BIN)/roclake demo

quick: $(VENV)/.dev ## Run the tests that need no server, cluster or browser
	$(PYTEST) -m "not slow" $(ARGS)

test: $(VENV)/.dev ## Run all tests
	$(PYTEST) $(ARGS)

lint: $(VENV)/.dev ## Check style, types and the direction of imports
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: $(VENV)/.dev ## Measure, and rewrite the tables in docs/performance.md
	$(BIN)/python -m tests.benchmarks $(ARGS)

docs: $(VENV)/.dev ## Rewrite the generated pages of the manual
	$(BIN)/python -m tests.docs.generate

constraints: ## Pin the newest versions of everything
	$(PYTHON) -m venv --clear build/pins
	build/pins/bin/pip install --quiet ".[dev]"
	build/pins/bin/pip list --format freeze --exclude roclake --exclude pip > constraints.txt

clean:
	rm -rf $(VENV) build demo

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11))' || \
		{ echo "roclake needs Python 3.11 or later. Name one: make PYTHON=python3.12"; exit 1; }
	$(PYTHON) -m venv $(VENV)

$(VENV)/.product: pyproject.toml constraints.txt | $(BIN)/python
	$(BIN)/pip install --quiet --constraint constraints.txt --editable .
	@touch $@

$(VENV)/.dev: pyproject.toml constraints.txt | $(BIN)/python
	$(BIN)/pip install --quiet --constraint constraints.txt --editable ".[dev]"
	@touch $@ $(VENV)/.product
