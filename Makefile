PYTHON ?= python3
EXTRAS ?= test,export,checks
BIN := .venv/bin

.PHONY: install demo test check notebooks

install: .venv/installed-$(EXTRAS)

.venv/installed-%: pyproject.toml constraints.txt
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable ".[$*]"
	touch $@

demo: install
	$(BIN)/jaxpose demo

test: install
	$(BIN)/python -m pytest --numprocesses 2 --dist loadfile

check: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

notebooks: install
	$(BIN)/python -m pytest --nbmake --override-ini addopts= notebooks
