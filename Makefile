# Each target does its own set-up, in .venv, with nothing but Python 3.11 or later.

PYTHON ?= python3
BIN := .venv/$(if $(filter Windows_NT,$(OS)),Scripts,bin)

.PHONY: demo run test newest-clients lint bench

demo: .venv/.base
	@$(BIN)/turnmeter demo

run: .venv/.base
	@$(BIN)/turnmeter $(ARGS)

test: .venv/.test
	$(BIN)/python -m pytest --numprocesses auto $(ARGS)

# The agents change monthly. This needs micromamba.
newest-clients: .venv/.test
	.ci/install-clients .venv/tools/newest-clients newest
	TURNMETER_CLIENTS=.venv/tools/newest-clients $(BIN)/python -m pytest -q -s --fail-on-skip tests/ingest/test_real_clients.py

lint: .venv/.test .venv/.lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy --strict src
	$(BIN)/lint-imports

bench: .venv/.base
	$(BIN)/python bench/peers.py $(LOGS)

.venv/.base: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --editable .
	@touch $@

.venv/.%: .venv/.base
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --editable '.[$*]'
	@touch $@
