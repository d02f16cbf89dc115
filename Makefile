PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo train-sample test lint install benchmarks gpu wheels

demo: install
	$(BIN)/pacs-node demo --out demo-reports

train-sample: install
	$(BIN)/python -m monai.bundle run --config_file "['monai_bundle/configs/train.yaml', 'monai_bundle/configs/train_sample.yaml']"

# Two files at a time, with one thread each: most of the time goes to starting processes.
test: .venv/dev
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses 2 --dist loadfile

lint: .venv/dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

install: .venv/installed

# The peers get an environment of their own, as they bring gigabytes of CUDA libraries.
benchmarks: build/peers/installed
	build/peers/bin/python -m benchmarks $(ONLY)

gpu: .venv/dev
	$(BIN)/pytest -k cuda tests/monai_bundle/analysis/test_runtime.py
	$(BIN)/python -m benchmarks gpu training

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

build/peers/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv build/peers
	build/peers/bin/pip install --quiet --constraint constraints.txt --editable '.[peers]'
	touch $@
