PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint install wheels

demo: install
	$(BIN)/pacs-node demo --out demo-reports

test: .venv/dev
	$(BIN)/pytest

lint: .venv/dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

install: .venv/installed

# Everything that a machine without internet needs, locked by hash: see docs/operating.md.
wheels: install
	rm -rf wheels
	$(BIN)/pip wheel --quiet --constraint constraints.txt --wheel-dir wheels .
	cd wheels && sha256sum *.whl | awk '{split($$2, part, "-"); print part[1] "==" part[2] " --hash=sha256:" $$1}' > locked.txt

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --constraint constraints.txt --editable .
	touch $@

.venv/dev: .venv/installed
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@
