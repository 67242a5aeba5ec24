# Each target makes the virtual environment that it needs, with pip.
PYTHON ?= python3
DEV := .venv
DEMO := .venv-demo
FRAMEWORKS := jax torch==2.13.0 tensorflow-cpu

.PHONY: test lint demo clean

test: $(DEV)/installed
	$(DEV)/bin/python -m pytest -n 2 $(ARGS)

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
	touch $@

$(DEMO)/installed: setup.cfg
	$(PYTHON) -m venv $(DEMO)
	$(DEMO)/bin/python -m pip install --quiet --editable '.[jax]' pillow
	touch $@

clean:
	rm -rf .venv* build dist *.egg-info
