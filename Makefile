PYTHON ?= python3
BIN := .venv/bin

# The tests start Costboard many times, and without bytecode each start would compile it again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: run demo test test-postgres lint

run: .venv/installed
	$(BIN)/costboard serve $(ARGS)

demo: .venv/installed
	$(BIN)/costboard serve --demo $(ARGS)

test: .venv/installed-dev
	$(BIN)/pytest -n auto $(ARGS)

# Those that store, lock or query in ways that databases differ in. ON_POSTGRES=tests takes all that use the database.
ON_POSTGRES ?= $(addprefix tests/,api audit budgets cli clusters/history collector config sso statements teams worker \
	advice/comparison/test_stored.py advice/findings/test_done.py ledger/test_billed_once.py ledger/test_repricing.py \
	ledger/test_roll_ups.py maintenance/test_retention.py pricing/test_sync.py reports/test_details.py \
	reports/test_lines.py reports/test_saved.py)

# Tests marked `servers`, such as the upgrade of each release's database, start their own PostgreSQL in any full run.
test-postgres: .venv/installed-dev
	$(BIN)/python -m tests.support.with_postgres $(BIN)/pytest -n auto -m 'database and not servers' $(ON_POSTGRES) $(ARGS)

lint: export COSTBOARD_DATA_DIR := $(CURDIR)/.venv/lint-data
lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/costboard makemigrations --check --dry-run

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml constraints.txt | $(BIN)/python
	$(BIN)/python -m pip install --quiet --disable-pip-version-check -c constraints.txt -e .
	touch $@

# Most of what is installed is never imported, and compiling it all would take longer than installing it.
.venv/installed-dev: pyproject.toml constraints.txt | $(BIN)/python
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --no-compile -c constraints.txt -e '.[dev]'
	touch $@ .venv/installed
