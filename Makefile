PYTHON ?= python3
BIN := .venv/bin
SETUP := .venv/.installed

WEB := edge_runtime/web

.PHONY: setup demo lint test web test-web test-arm bench

setup: $(SETUP)

$(SETUP): pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable ".[server,dev]"
	$(BIN)/python -m compileall -q -r 1 protocol edge_runtime
	touch $@

demo: $(SETUP)
	$(BIN)/python -m server_train.city.demo demo

lint: $(SETUP)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

$(WEB)/node_modules: $(WEB)/package-lock.json
	@command -v npm >/dev/null || { echo "The handset page needs Node.js 20 or later. All else works without it."; exit 2; }
	cd $(WEB) && npm ci --silent && touch node_modules

web: $(WEB)/node_modules
	cd $(WEB) && npm run --silent build

test-web: $(SETUP) web
	cd $(WEB) && npm run --silent lint && PYTHON=$(CURDIR)/$(BIN)/python npm test --silent

test-arm: $(SETUP)
	tests/arm/run

bench: $(SETUP)
	env -u OPENBLAS_CORETYPE -u OPENBLAS_L2_SIZE $(BIN)/python -m benchmarks $(if $(DATA),--data $(DATA)) $(ONLY)

test: lint
	$(BIN)/pytest --numprocesses 2 --dist loadfile
