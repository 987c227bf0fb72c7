PYTHON ?= python3
BIN := .venv/bin
export PIP_DISABLE_PIP_VERSION_CHECK := 1

.PHONY: docs demo console test variants axe lint conformance floors pgbouncer faults bench bench-wide

demo: .venv/.base
	$(BIN)/python examples/demo.py

console: .venv/.web
	$(BIN)/python -m examples.console $(ARGS)

# More workers than two cores, since tests also wait for servers, browsers and leases. The yardsticks have their own target.
PYTEST := $(BIN)/pytest -q -n 3 --dist worksteal --ignore tests/conformance

test: .venv/.dev axe
	$(PYTEST)

# The two pairs of engine and database that `make test` leaves out.
variants: .venv/.dev
	$(PYTEST) --other-variants

# The accessibility checks of the console's tests, which skip without it.
AXE := node_modules/axe-core/axe.min.js
axe: $(if $(shell command -v npm),$(AXE))

$(AXE):
	npm install --silent --no-save --no-audit --no-fund --ignore-scripts --prefix . axe-core@4.14.1

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# The manual as a site, in site/. Ruff is on the path so that it lays out the API reference's signatures.
docs: .venv/.dev
	PATH="$(CURDIR)/$(BIN):$$PATH" mkdocs build --strict
	$(BIN)/python tools/site/check_reference.py

conformance: .venv/.dev
	STAGEWORK_WHOLE_LOGS=1 $(BIN)/pytest -q -s tests/conformance

floors: .venv-floors/.ready
	.venv-floors/bin/python -m tests.floors.smoke

# The engine's tests again, with every PostgreSQL case through PgBouncer in transaction mode.
pgbouncer: .venv/.dev
	STAGEWORK_TEST_PGBOUNCER=1 $(PYTEST) --all-variants -k postgres

# The cluster run needs root, and calls sudo if need be.
faults: .venv/.dev
	.ci/install postgresql patroni python3-etcd etcd-server nftables iproute2
	$(BIN)/python -m tests.faults $(ARGS)

# The peers pin their own dependencies, so they get an environment of their own.
bench: .venv-bench/.ready
	.venv-bench/bin/python -m benchmarks $(ARGS)

bench-wide: .venv-bench/.ready
	.venv-bench/bin/python -m benchmarks.wide $(ARGS)

.venv-bench/.ready: pyproject.toml benchmarks/requirements.txt
	$(PYTHON) -m venv .venv-bench
	.venv-bench/bin/python -m pip install -q -r benchmarks/requirements.txt -e '.[postgres,web,verify,mcp]'
	touch $@

.venv-floors/.ready: pyproject.toml tests/floors/pins.py
	$(PYTHON) -m venv --clear .venv-floors
	.venv-floors/bin/python -m tests.floors.pins > .venv-floors/pins.txt
	.venv-floors/bin/python -m pip install -q -c .venv-floors/pins.txt -e '.[all]'
	touch $@

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.base: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install -q -e .
	touch $@

.venv/.web: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install -q -e '.[web]'
	touch $@ .venv/.base

.venv/.dev: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install -q -e '.[dev]'
	touch $@ .venv/.base .venv/.web
