PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo stop test lint soak clients up bench bench-quality bench-promise bench-history bench-prior bench-strategies pins

demo: .venv/.runtime  ## run the main job on an example, and leave the server running
	@$(BIN)/breakeven demo

stop: .venv/.runtime  ## stop the demo's server
	@$(BIN)/breakeven demo --stop

test: .venv/.dev
	$(BIN)/pytest -n 2 --dist loadgroup $(TESTS)

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

soak: .venv/.dev  ## the fault tests and fuzzers at full length, then growth with size and over time
	SOAK=1 $(BIN)/pytest -s tests/service/faults
	SOAK=1 NUMBA_BOUNDSCHECK=1 NUMBA_CACHE_DIR=benchmarks/.cache/checked $(BIN)/pytest tests/library/test_fuzz.py
	$(BIN)/python -m benchmarks.soak $(ARGS)

clients: .venv/.dev  ## KServe's and MLServer's own clients, against /v2
	$(BIN)/python -m tests.clients

up:  ## API, worker and PostgreSQL in containers
	$(PYTHON) scripts/write_env.py
	docker compose up --build -d --wait

bench: .venv/.dev
	$(BIN)/python -m benchmarks.speed $(ARGS)

bench-quality: .venv/.dev  ## DATA names a folder of data sets
	$(BIN)/python -m benchmarks.quality $(DATA) $(ARGS)

bench-promise: .venv/.dev  ## DATA names a folder of data sets
	$(BIN)/python -m benchmarks.promise $(DATA) $(ARGS)

bench-history: .venv/.dev  ## DATA names a folder of data sets
	$(BIN)/python -m benchmarks.history $(DATA) $(ARGS)

bench-prior: .venv/.dev  ## DATA names a folder of data sets
	$(BIN)/python -m benchmarks.prior $(DATA) $(ARGS)

bench-strategies: .venv/.dev  ## DATA names a folder of data sets
	$(BIN)/python -m benchmarks.strategies $(DATA) --keep benchmarks/.cache/strategies $(ARGS)

pins:  ## needs uv
	uv pip compile -q --universal --no-header --no-annotate --python-version 3.11 pyproject.toml -o requirements.txt
	uv pip compile -q --universal --no-header --no-annotate --python-version 3.11 pyproject.toml --extra dev \
		-c requirements.txt -o requirements-dev.txt

.venv/.runtime: pyproject.toml requirements.txt
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Breakeven needs Python 3.11 or later: make PYTHON=python3.11")'
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/pip install -q -r requirements.txt -e .
	@touch $@

.venv/.dev: .venv/.runtime requirements-dev.txt
	$(BIN)/pip install -q -r requirements-dev.txt
	@touch $@
