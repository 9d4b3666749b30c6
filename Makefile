PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: install chat test lint bench cards reproduce

install: $(VENV)/.installed

$(VENV)/.installed: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet uv
	$(BIN)/uv pip install --compile-bytecode --python $(BIN)/python --editable '.[dev]'
	touch $@

chat: install
	$(BIN)/empathetic chat

test: install
	$(BIN)/pytest

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

bench: install
	$(BIN)/python -m benchmarks

cards: install
	$(BIN)/python tools/cards.py

reproduce: install
	$(BIN)/python tools/reproduce.py
