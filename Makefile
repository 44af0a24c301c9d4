PYTHON ?= python3
# Test processes. Each has a control plane of its own, and spends much of its time waiting for it.
JOBS ?= 3
BIN := .venv/bin
DASHBOARD := dashboard/dist/index.html

.PHONY: run test test-dashboard lint install dashboard

run: install
	@exec $(BIN)/drover serve $(if $(DROVER_DASHBOARD),,$(if $(wildcard $(DASHBOARD)),--dashboard $(dir $(DASHBOARD)))) $(ARGS)

test: .venv/.dev
	$(BIN)/pytest --ignore=tests/dashboard --numprocesses=$(JOBS) --dist=loadfile $(ARGS)

test-dashboard: .venv/.dev dashboard
	$(BIN)/pytest tests/dashboard $(ARGS)

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

install: .venv/.installed

dashboard: $(DASHBOARD)

$(DASHBOARD): $(wildcard dashboard/*.js dashboard/*.json)
	@command -v npm >/dev/null || { echo "Building the Dashboard needs Node.js 20 or newer, with npm" >&2; exit 1; }
	cd dashboard && npm ci --legacy-peer-deps --ignore-scripts --no-audit --no-fund --loglevel=error && npm run build

.venv/.installed: pyproject.toml requirements.txt
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Drover needs Python 3.11 or newer: run make PYTHON=/path/to/python3.11")'
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --disable-pip-version-check --constraint requirements.txt --editable .
	@touch $@

.venv/.dev: .venv/.installed
	$(BIN)/pip install --quiet --disable-pip-version-check --constraint requirements.txt --editable '.[dev]'
	@touch $@
