PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
BASE ?= HEAD
# Neighbouring tests need the same kernels, so each worker takes a long stretch of them.
WORKERS := -n auto --maxprocesses 4 --dist worksteal

.PHONY: demo paper test test-slow test-checked lint faults bench bench-held bench-flows bench-changing bench-interfaces bench-variants bench-presets bench-tables bench-limits bench-suite bench-once bench-compare bench-compiling

demo: $(VENV)/.has-core
	$(BIN)/abfsim run --env riverswim:states=6,horizon=12 --algo re-lsvi --algo repo \
		--algo uniform --episodes 1e5 --seeds 4 --out runs/demo

paper: $(VENV)/.has-core
	$(BIN)/python -m paper runs/paper

test: $(VENV)/.has-test
	$(BIN)/python -m pytest -q $(WORKERS)

test-slow: $(VENV)/.has-test
	$(BIN)/python -m pytest -q -s -m slow

# The kernels have no bounds checks and adapt to the processor, so test with checks, and without that.
test-checked: $(VENV)/.has-test
	NUMBA_BOUNDSCHECK=1 $(BIN)/python -m pytest -q $(WORKERS) -m "not slow and not process"
	NUMBA_CPU_NAME=generic $(BIN)/python -m pytest -q $(WORKERS) -m "not slow and not process"

lint: $(VENV)/.has-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

faults: $(VENV)/.has-test
	$(BIN)/python -m tests.faults

bench: $(VENV)/.has-bench
	$(BIN)/python -m bench.ratios

bench-held: $(VENV)/.has-bench
	$(BIN)/python -m bench.held

bench-flows: $(VENV)/.has-bench
	$(BIN)/python -m bench.flows

bench-changing: $(VENV)/.has-bench
	$(BIN)/python -m bench.changing

bench-interfaces: $(VENV)/.has-bench
	$(BIN)/python -m bench.interfaces

bench-variants: $(VENV)/.has-bench
	$(BIN)/python -m bench.variants

bench-presets: $(VENV)/.has-bench
	$(BIN)/python -m bench.presets

bench-tables: $(VENV)/.has-bench
	$(BIN)/python -m bench.tables $(MODELS)

bench-limits: $(VENV)/.has-bench
	$(BIN)/python -m bench.limits

bench-suite: $(VENV)/.has-bench
	$(BIN)/python -m pytest -q bench/test_benchmarks.py

bench-once: $(VENV)/.has-bench
	$(BIN)/python -m pytest -q $(WORKERS) bench --benchmark-disable

bench-compare: $(VENV)/.has-bench
	$(BIN)/python -m bench.compare $(BASE)

bench-compiling: $(VENV)/.has-bench
	$(BIN)/python -m bench.compiling

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.has-core: setup.cfg | $(BIN)/python
	$(BIN)/python -m pip install -q -e .
	touch $@

$(VENV)/.has-%: setup.cfg | $(BIN)/python
	$(BIN)/python -m pip install -q -e ".[$*]"
	touch $@
