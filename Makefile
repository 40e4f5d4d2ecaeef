PYTHON ?= python3
BIN := .venv/bin

.PHONY: install demo test check notebooks

install: .venv/installed

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable ".[test]"
	touch $@

demo: install
	$(BIN)/jaxpose demo

test: install
	$(BIN)/python -m pytest --numprocesses 2 --dist loadfile

.venv/checks-installed: .venv/installed
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable ".[checks]"
	touch $@

check: .venv/checks-installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

notebooks: .venv/checks-installed
	$(BIN)/python -m pytest --nbmake --override-ini addopts= notebooks
