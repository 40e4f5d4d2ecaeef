PYTHON ?= python3
EXTRAS ?= test,export,checks
WORKERS ?= 2
BIN := .venv/bin
export ORT_DISABLE_TELEMETRY := 1
NOTEBOOKS ?= $(wildcard notebooks/*.ipynb)
# The notebooks compile many of the same programs, so they share a cache. It lasts for one run.
RUN_NOTEBOOKS = cache=$$(mktemp -d) && trap 'rm -rf "$$cache"' EXIT && \
	JAX_COMPILATION_CACHE_DIR=$${JAX_COMPILATION_CACHE_DIR:-$$cache} JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS=0.1 \
	$(BIN)/python -m pytest --nbmake --numprocesses $(WORKERS) --override-ini addopts= $(NOTEBOOKS)

.PHONY: install demo test check notebooks refresh-notebooks reference

install: .venv/installed-$(EXTRAS)

.venv/installed-%: pyproject.toml constraints.txt
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable ".[$*]"
	touch $@

demo: install
	$(BIN)/jaxpose demo

test: install
	$(BIN)/python -m pytest --numprocesses $(WORKERS) --dist loadfile

check: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

notebooks: install
	$(RUN_NOTEBOOKS)

refresh-notebooks: install
	$(RUN_NOTEBOOKS) --overwrite
	$(BIN)/python -m tools.notebooks $(NOTEBOOKS)

reference: install
	$(BIN)/python -m tools.reference
