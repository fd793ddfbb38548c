PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
PYTEST := $(BIN)/pytest -n auto --maxprocesses 4 --dist loadgroup --no-loadscope-reorder

# The tests start many processes, and each would compile the source again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo quick test floors lint lint-js bench docs constraints clean

demo: $(VENV)/.product ## Run the nightly flow on a synthetic fleet
	$(BIN)/roclake demo

quick: $(VENV)/.dev ## Run the tests that need no server, cluster or browser
	$(PYTEST) -m "not slow" $(ARGS)

test: $(VENV)/.dev ## Run all tests
	$(PYTEST) $(ARGS)

# Between them, these use every dependency.
FLOOR_TESTS := \
	tests/flows/test_served.py::test_a_served_deployment_ingests_real_captures_from_s3_to_s3 \
	tests/flows/test_served.py::test_by_default_it_runs_on_a_temporary_server_and_a_local_cluster \
	tests/flows/test_served.py::test_the_temporary_server_ends_with_nightly \
	tests/storage/test_s3.py::test_a_bucket_with_object_lock_takes_a_lake_and_an_archive \
	tests/report/test_alerts.py::test_only_the_parts_that_failed_are_sent_again \
	tests/formats/trace/builtin/test_through_the_lake.py::test_rdna_traces_give_occupancy_and_say_what_is_missing \
	tests/formats/test_kernel_names.py \
	tests/formats/rocpd/test_reader.py::test_an_index_gives_a_list_one_name_or_a_glob \
	tests/cluster/test_slurm.py::test_the_job_script_asks_for_what_the_settings_say \
	tests/mcp/test_server.py::test_what_regressed_leads_to_the_kernel_and_its_captures

floors: $(VENV)/.dev ## Run a few tests on the oldest dependencies that pyproject.toml allows
	$(BIN)/uv venv --quiet --clear --python $(BIN)/python build/floors
	sed -nE 's/^( +|[a-z0-9]+ = \[)"([^">]+)>=([0-9.]+).*/\2==\3/p' pyproject.toml | \
		grep -v hatchling > build/floors/pins.txt
	$(BIN)/uv pip install --quiet --compile-bytecode --python build/floors \
		--requirement build/floors/pins.txt \
		--editable . $$(grep -E '^(hypothesis|playwright|pytest.*)==' constraints.txt)
	NUMBA_CACHE_DIR=$(CURDIR)/build/floors/numba build/floors/bin/pytest $(or $(ARGS),$(FLOOR_TESTS))

lint: $(VENV)/.dev ## Check style, types and the direction of imports
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

SCRIPTS := $(sort $(wildcard pipeline/roclake/report/dashboard/scripts/*.js))

# The dashboard's scripts share one scope, so they are linted as the one file that a browser gets.
lint-js: ## Lint the dashboard's JavaScript with Biome, which .ci/install-tools installs
	@mkdir -p build
	@cat $(filter-out %/main.js,$(SCRIPTS)) $(filter %/main.js,$(SCRIPTS)) > build/dashboard.js
	PATH=$(CURDIR)/.tools/bin:$$PATH biome lint --config-path .ci/biome.json --error-on-warnings \
		build/dashboard.js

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
	@echo "Installing into $(VENV), which takes a few minutes"
	$(BIN)/pip install --quiet --constraint constraints.txt --editable .
	@touch $@

$(VENV)/.dev: pyproject.toml constraints.txt | $(BIN)/python
	$(BIN)/pip install --quiet --constraint constraints.txt --editable ".[dev]"
	@touch $@ $(VENV)/.product
