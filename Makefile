PYTHON ?= python$(shell cat .python-version)
COMFYUI_PATH ?= $(HOME)/comfy/ComfyUI
BIN := .venv/bin

.PHONY: demo test lint types tests browser

demo: .venv/.demo
	$(BIN)/physedit demo

test: lint types tests

lint: .venv/.dev node_modules
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	npm run lint

# The checkout is itself a package, the one that ComfyUI loads, so mypy is shown it under a name.
types: .venv/.dev node_modules
	mkdir -p .mypy_cache/view/physedit .mypy_cache/view/pack
	ln -sf $(CURDIR)/physedit/* $(CURDIR)/training .mypy_cache/view/physedit
	ln -sf $(CURDIR)/physedit $(CURDIR)/nodes $(CURDIR)/__init__.py .mypy_cache/view/pack
	MYPYPATH=.mypy_cache/view $(BIN)/mypy -p physedit -p pack.nodes -p benchmarks
	npm run types

tests: .venv/.dev $(if $(wildcard $(COMFYUI_PATH)/main.py),.venv/.comfyui) node_modules browser
	npm test
	OMP_NUM_THREADS=1 $(BIN)/pytest tests -n auto --maxprocesses 4 --dist loadfile

# Only where we are root, as in a container. Elsewhere the browser tests say what they lack.
browser:
	command -v chromium || [ "$$(id -u)" != 0 ] || { apt-get update && apt-get install -y chromium; }

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.demo: pyproject.toml requirements.txt | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

.venv/.dev: pyproject.toml requirements.txt | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable ".[train,dev]"
	touch $@ .venv/.demo

# ComfyUI's own needs, but with the latest frontend and without the templates' media.
.venv/.comfyui: $(COMFYUI_PATH)/requirements.txt .venv/.dev
	grep -v '^comfyui-' $< > .venv/comfyui.txt
	$(BIN)/python -m pip install --quiet --requirement .venv/comfyui.txt \
		comfyui-frontend-package comfyui-workflow-templates-json comfyui-embedded-docs
	touch $@

node_modules: package-lock.json
	npm ci
	touch $@
