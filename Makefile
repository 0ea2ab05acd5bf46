PYTHON ?= python3
BIN := .venv/bin
OUT ?= runs/nano

.PHONY: run test test-tinker lint

run: .venv/core
	$(BIN)/critswarm train nano $(ARGS) --out $(OUT)

test: .venv/dev
	$(BIN)/pytest -n 2 $(ARGS)

test-tinker: .venv/dev
	.ci/tinker-install
	$(BIN)/python tests/tinker_kit/server.py .ci/tinker-tests $(FORM)

lint: .venv/dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/core: pyproject.toml constraints.txt | $(BIN)/python
	$(BIN)/python -m pip install --quiet -c constraints.txt -e .
	touch $@

.venv/dev: .venv/core
	$(BIN)/python -m pip install --quiet -c constraints.txt -e '.[dev]'
	touch $@
