PYTHON ?= python3
OLDEST_PYTHON ?= python3.10
BIN := .venv/bin
PIP := $(BIN)/python -m pip install --quiet --disable-pip-version-check --constraint constraints.txt
IN_RIG = "$(RIG)/isolate" "$(CURDIR)/$(BIN)/python" -m

# Or each of the many processes that the tests start would compile the project anew.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: run demo test test-fast test-sdk lint reference test-clients bench constraints

run: .venv/installed
	$(BIN)/fleetward up $(ARGS)

demo: .venv/installed
	$(BIN)/fleetward demo $(ARGS)

# Tests often wait, so it takes four workers to fill two cores. With those full,
# the libraries' own threads would only get in each other's way.
test: .venv/installed-dev
	POLARS_MAX_THREADS=1 OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses 4 --dist worksteal $(ARGS)

test-fast: .venv/installed-dev
	$(MAKE) test ARGS="-m 'not integration' $(ARGS)"

# The agents of these tests get only the SDK, at its lowest versions. The daemon is this checkout's.
test-sdk: .venv/installed-dev
	$(OLDEST_PYTHON) -m venv --clear --without-pip .venv/sdk
	sed -n '/^dependencies/,/^]/s/^ *"\(.*\)>=\(.*\)",/\1==\2/p' sdk/pyproject.toml > .venv/sdk/lowest.txt
	cd sdk && ../$(BIN)/hatchling build --target wheel --directory ../.venv/sdk
	$(BIN)/python -m pip --python .venv/sdk install --quiet --disable-pip-version-check --no-compile \
		--constraint .venv/sdk/lowest.txt .venv/sdk/*.whl
	$(BIN)/pytest tests/sdk/test_alone.py tests/sdk/test_remote.py --sdk-python=.venv/sdk/bin/python $(ARGS)

reference: .venv/installed
	$(BIN)/python -m scripts.reference

lint: .venv/installed-dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

# docs/contributing.md#tests says what RIG and RIG_DIR are.
test-clients: .venv/installed
	@test -x "$(RIG)/isolate" || { echo "usage: make test-clients RIG=FOLDER RIG_DIR=FOLDER"; exit 2; }
	$(IN_RIG) tests.real_clients.detection
	$(IN_RIG) tests.real_clients.detection --found
	$(IN_RIG) tests.real_clients.remedies
	$(IN_RIG) tests.real_clients.each_client
	$(IN_RIG) tests.real_clients.each_client --found
	$(IN_RIG) tests.real_clients.outside
	$(IN_RIG) tests.real_clients.dead_ends
	$(IN_RIG) tests.real_clients.answers
	$(IN_RIG) tests.real_clients.unfinished
	$(IN_RIG) tests.real_clients.stories --only=-dialog-
	$(IN_RIG) tests.real_clients.stories --only=-vim-
	$(IN_RIG) tests.real_clients.stories --only=-next-
	$(IN_RIG) tests.real_clients.hooks
	$(IN_RIG) tests.real_clients.headless
	$(IN_RIG) tests.real_clients.subagents
	$(IN_RIG) tests.real_clients.subagents --found

# Pins whatever is installed now.
constraints:
	$(BIN)/python -m pip freeze --exclude-editable > constraints.txt

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "fleetward needs Python 3.11 or newer; name one with PYTHON=")'
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml constraints.txt | $(BIN)/python
	$(PIP) --editable .
	@touch $@

.venv/installed-dev: pyproject.toml constraints.txt | $(BIN)/python
	$(PIP) --editable '.[dev]'
	@touch .venv/installed $@

# PEERS may name environments that hold other servers: "--mlflow FOLDER --phoenix FOLDER".
bench: .venv/installed-dev
	$(BIN)/python -m benchmarks.ingest $(PEERS)
	for each in intake memory restart tick idle panes discovery files soak sdk guard pages; do $(BIN)/python -m benchmarks.$$each || exit; done
