PYTHON ?= python3
BIN := .venv/bin
PIP := $(BIN)/pip install --quiet --constraint constraints.txt

CONDA ?= micromamba
SCATTER := .venv-scatter
OLDEST := .venv-minimums
PYTEST := -m pytest --quiet --numprocesses 2 --dist loadfile

.PHONY: demo test test-slow test-scatter test-minimums test-reproduce test-wheel docs picture lint

demo: .venv/installed
	$(BIN)/python examples/demo.py

test: .venv/installed-test
	OMP_NUM_THREADS=1 $(BIN)/python $(PYTEST) --ignore tests/reproduce -m "not slow"

test-slow: .venv/installed-test
	OMP_NUM_THREADS=1 $(BIN)/python $(PYTEST) --ignore tests/reproduce -m slow

# The real torch-scatter and torch-sparse, on the oldest torch that we support.
test-scatter: $(SCATTER)/installed
	$(SCATTER)/bin/python -c 'import torch_scatter, torch_sparse'
	OMP_NUM_THREADS=1 $(SCATTER)/bin/python $(PYTEST) \
		tests/ops tests/fusion tests/nn tests/data tests/models tests/benchmarks/test_benchmark.py

test-minimums: $(OLDEST)/installed
	OMP_NUM_THREADS=1 $(OLDEST)/bin/python $(PYTEST) -m "not slow" tests/cli tests/io tests/text \
		tests/graphs tests/viz tests/test_atomic.py tests/test_saved_formats.py \
		tests/classifiers/test_conformance.py tests/ops/test_incidence.py tests/data \
		tests/fusion/test_pyg_layers.py tests/fusion/test_tools.py tests/nn/test_accelerate.py

# Every experiment of both papers at toy size. It downloads two pretrained models.
test-reproduce: .venv/installed-test .venv/installed-baselines
	OMP_NUM_THREADS=1 $(BIN)/python -m pytest --quiet tests/reproduce

# The wheel takes its dependencies from .venv.
test-wheel: .venv/installed
	PYTHON=$(CURDIR)/$(BIN)/python .ci/wheel

docs: .venv/installed-docs
	$(BIN)/zensical build --clean --strict

# The README's picture of an explanation. It needs Chromium.
picture: demo
	$(BIN)/pyg-stc explain demo-model --out demo-model/why.html \
		"The plot is a mess. Still, the cast is wonderful, and the ending is quietly moving."
	chromium --headless --no-sandbox --hide-scrollbars --window-size=620,550 \
		--screenshot=docs/figures/explanation.png demo-model/why.html

lint: .venv/installed-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

.venv/installed: pyproject.toml constraints.txt
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(PIP) --editable .
	touch $@

.venv/installed-%: .venv/installed
	$(PIP) --editable '.[$*]'
	touch $@

$(SCATTER)/installed: pyproject.toml
	test -x $(SCATTER)/bin/python || $(CONDA) create --yes --quiet --prefix $(CURDIR)/$(SCATTER) \
		--override-channels --channel conda-forge \
		python=3.11 pip 'pytorch=2.8.*=cpu*' pytorch_scatter pytorch_sparse
	$(SCATTER)/bin/pip install --quiet --editable . pandas pytest pytest-xdist
	touch $@

# It takes the oldest torch from that environment.
$(OLDEST)/installed: $(SCATTER)/installed
	$(SCATTER)/bin/python -m venv --system-site-packages $(OLDEST)
	$(OLDEST)/bin/pip install --quiet $$($(SCATTER)/bin/python .ci/minimums) 'pandas<3' --editable .
	touch $@
