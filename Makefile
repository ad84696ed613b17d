# Each target first installs what it needs: Python packages into .venv, and programs through scripts/need.

BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check --constraint constraints.txt --editable

.PHONY: demo test lint short-faults faults properties upgrade kafkas oldest newest bench setup servers pins

demo: .venv/.has-armwise
	$(BIN)/armwise demo

# Many tests wait on timers and servers, so three workers suit two cores.
PYTEST := pytest --numprocesses 3 --dist loadfile
test: setup
	$(BIN)/$(PYTEST)

lint: .venv/.has-dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo

# Each kind of fault once, on three brokers.
short-faults: servers
	$(BIN)/pytest -m long tests/faults

# Ten million events through a hundred faults. `make faults SEED=7` draws others.
SEED := 1
faults: servers
	$(BIN)/python -m tests.faults.takeover
	$(BIN)/python -m tests.faults --seed $(SEED)

# What depends on the broker's release, on the oldest that armwise supports, a 3.x and the newest.
kafkas: servers
	for version in 2.8.2 3.6.2 4.4.0; do \
		ARMWISE_TEST_KAFKA_VERSION=$$version $(BIN)/pytest tests/adapters/test_log_contract.py \
			tests/adapters/test_kafka.py tests/consumer/test_consume.py || exit; \
	done

# What leans most on Python and on the dependencies. `make oldest TESTS=tests` runs them all.
TESTS := tests/adapters/test_log_contract.py tests/adapters/test_store_contract.py tests/consumer/test_consume.py \
	tests/formats tests/files tests/policies tests/bridge/test_mapping.py tests/web/test_routes.py tests/demo/test_demo.py

# On the lowest version of each dependency that pyproject.toml allows. The test tools stay at their newest.
oldest: setup
	$(BIN)/uv venv --quiet --clear --python $(BIN)/python .venv/oldest
	$(BIN)/uv pip compile pyproject.toml --quiet --extra fast --resolution lowest-direct --no-deps -o .venv/oldest/pins.txt
	$(BIN)/uv pip install --quiet --python .venv/oldest --constraint .venv/oldest/pins.txt --editable '.[dev]'
	.venv/oldest/bin/$(PYTEST) $(TESTS)

# On the newest Python that every dependency has wheels for. It comes from conda-forge if micromamba is here, or from uv.
NEWEST := 3.14
newest: setup
	! command -v micromamba >/dev/null || micromamba create -qy -p "$$PWD/.venv/python" -c conda-forge python=$(NEWEST)
	PATH="$$PWD/.venv/python/bin:$$PATH" $(BIN)/uv venv --quiet --clear --python $(NEWEST) .venv/newest
	$(BIN)/uv pip install --quiet --python .venv/newest --constraint constraints.txt --editable '.[dev]'
	.venv/newest/bin/$(PYTEST) $(TESTS)

# The tests that hold the consumer to the audit's recount, each on 2,000 random logs. `SEED` draws others here too.
properties: .venv/.has-dev
	$(BIN)/pytest --hypothesis-profile thorough --hypothesis-seed $(SEED) --timeout 0 -m hypothesis tests/audit

# The upgrade from release 0.1, with every example in that release's manual.
upgrade: setup
	$(BIN)/pytest -m 'long or not long' tests/upgrade

bench: servers
	@scripts/need wrk
	$(BIN)/python -m benchmarks

setup: servers
	@scripts/need chromium git openssl curl

servers: .venv/.has-dev
	@scripts/need redis-server java mvn
	@$(BIN)/python -c 'from tests.servers.jars import OLDEST, kafka_jars; kafka_jars(); kafka_jars(OLDEST)'

# After a change to the dependencies in pyproject.toml. Versions that are still allowed stay as they are.
pins:
	$(BIN)/uv pip compile pyproject.toml --quiet --all-extras --universal --python-version 3.11 --no-annotate \
		--custom-compile-command 'make pins' --output-file constraints.txt

.venv/.has-armwise: pyproject.toml constraints.txt | $(BIN)/pip
	$(INSTALL) .
	@touch $@

.venv/.has-dev: pyproject.toml constraints.txt | $(BIN)/pip
	$(INSTALL) '.[dev]'
	@touch $@ .venv/.has-armwise

$(BIN)/pip:
	@python=$$(scripts/need python) && "$$python" -m venv .venv
