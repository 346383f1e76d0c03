PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/installed
# The second environment. CI installs its own, with the oldest Python that the package supports.
HABITAT := .venv-habitat
# In tests, kernels check their indices and are optimised less, so they get a cache apart from the fast ones.
# Its path is absolute, because many tests change the working directory.
CHECKED := NUMBA_BOUNDSCHECK=1 NUMBA_OPT=1 NUMBA_CACHE_DIR="$(CURDIR)/.venv/checked-kernels"
# Tests share the cores, and a thread that spins while it waits for another takes one from them.
SHARING := OMP_WAIT_POLICY=passive OPENBLAS_NUM_THREADS=1

# Tests start many processes, each of which would compile what it imports anew.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test test-core test-habitat lint docs bench

demo: $(INSTALLED)
	$(BIN)/python tools/demo.py runs/demo

test: test-core test-habitat

test-core: $(INSTALLED)
	$(CHECKED) $(SHARING) $(BIN)/pytest --numprocesses 2 --dist loadfile $(ARGS)

# These run on the wheel, with the tests and tools but not the packages' sources on the path.
test-habitat: $(HABITAT)/installed
	$(HABITAT)/bin/pip install --quiet --no-compile --no-deps --force-reinstall .
	mkdir -p $(HABITAT)/beside && ln -sf ../../tests ../../tools $(HABITAT)/beside
	NUMBA_OPT=1 $(SHARING) $(HABITAT)/bin/pytest --override-ini pythonpath=$(HABITAT)/beside tests/in_habitat tests/installed

lint: docs
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# The build is strict: a link to a missing page or heading fails it.
docs: $(INSTALLED)
	$(BIN)/mkdocs build

bench: $(INSTALLED)
	$(BIN)/python tools/benchmarks/speed.py $(ARGS)

$(INSTALLED): pyproject.toml requirements.txt
	$(PYTHON) -c "import sys; sys.exit(sys.version_info < (3, 11) and 'The pinned versions need Python 3.11: make PYTHON=python3.11')"
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --no-compile --requirement requirements.txt --editable ".[dev]"
	touch $@

# habitat-lab holds NumPy at 1.26, so it cannot share the other environment.
$(HABITAT)/installed: pyproject.toml requirements-habitat.txt
	$(PYTHON) -m venv $(HABITAT)
	$(HABITAT)/bin/pip install --quiet --no-compile --requirement requirements-habitat.txt ".[habitat]"
	touch $@
