# Each target makes the virtual environment that it needs, with pip.
PYTHON ?= python3
DEV := .venv
DEMO := .venv-demo
# Flax lags behind the newest JAX, which `test-pythons` covers.
FRAMEWORKS := 'jax==0.10.*' torch==2.13.0 tensorflow-cpu

# Where else to look for interpreters, besides PATH.
PYTHON_DIRS ?= $(wildcard $(or $(PYENV_ROOT),$(HOME)/.pyenv)/versions/*/bin)
PYTEST := $(DEV)/bin/python -m pytest -n 2 --dist worksteal
FIDELITY := tests/runners/cpython_fidelity.py --converter autograph_lite --recursive --verbose --at-least 99.5

.PHONY: test test-long test-pythons acceptance deployment random-programs fidelity lint demo clean

test: $(DEV)/installed
	$(PYTEST) -m "not long" $(ARGS)

# Whole suites of programs, and the tests that start processes of their own.
test-long: $(DEV)/installed
	$(PYTEST) -m "long and not deployment" $(ARGS)

test-pythons:
	$(PYTHON) tests/runners/newer_pythons.py $(PYTHON_DIRS)

# The slow programs on one backend. Only JAX passes them all: docs/numpy.md and docs/pytorch.md say why.
BACKEND ?= jax-vmap
acceptance: $(DEV)/installed
	$(DEV)/bin/python tests/runners/run_programs.py --backend $(BACKEND) --strict tests/dynamic tests/unedited

# PyTorch models through each compiler and runtime, and the zoo of `transformers` models.
deployment: $(DEV)/installed
	$(PYTEST) -m deployment $(ARGS)
	$(DEV)/bin/python benchmarks/model_zoo.py --jobs 2 --at-least 21

# Generated programs against Python. Each wrong one is written to build/wrong-programs.
COUNT ?= 20000
SEED ?= 1
random-programs: $(DEV)/installed
	$(DEV)/bin/python tests/differential/run_random_programs.py --count $(COUNT) --seed $(SEED) $(ARGS)

# CPython's own tests, on the native bodies and on the staged ones.
fidelity: $(DEV)/installed
	$(DEV)/bin/python $(FIDELITY) & native=$$!; \
	AUTOGRAPH_LITE_PLAIN_PATH=0 $(DEV)/bin/python $(FIDELITY); staged=$$?; \
	wait $$native && exit $$staged

lint: $(DEV)/installed
	$(DEV)/bin/ruff check .
	$(DEV)/bin/ruff format --check .
	$(DEV)/bin/mypy
	$(DEV)/bin/lint-imports

demo: $(DEMO)/installed
	$(DEMO)/bin/python examples/hue_shift.py

$(DEV)/installed: setup.cfg
	$(PYTHON) -m venv $(DEV)
	$(DEV)/bin/python -m pip install --quiet --no-compile --editable '.[dev]' $(FRAMEWORKS)
	@# Many tests start a process. This compiles what they import, which is a small part of what is installed.
	PYTHONDONTWRITEBYTECODE= $(DEV)/bin/python -c 'import equinox, flax.nnx, keras, pytest, torch._dynamo, torch.export'
	$(DEV)/bin/python -m compileall -q autograph_lite
	touch $@

$(DEMO)/installed: setup.cfg
	$(PYTHON) -m venv $(DEMO)
	$(DEMO)/bin/python -m pip install --quiet --editable '.[jax]' pillow
	touch $@

clean:
	rm -rf .venv* build dist *.egg-info
