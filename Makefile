PYTHON ?= $(shell python3 -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null && echo python3 || echo python3.11)
VENV ?= .venv
BIN := $(VENV)/bin
EXTRAS := postgres,server,notify,multilingual,langgraph,langchain,openai-agents,pydantic-ai
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check --constraint constraints.txt
# The tests' environments are large, and uv fills them several times faster than pip.
UV_INSTALL := $(BIN)/uv pip install --quiet --constraint constraints.txt

# Tests spend a quarter of their time waiting for other processes, so there is one worker more than there are cores.
WORKERS ?= $(shell $(PYTHON) -c 'import os; print(min(os.cpu_count() + 1, 4))')
IN_PARALLEL = --numprocesses $(WORKERS) --dist worksteal

# Tests start hundreds of processes, each of which would compile the package again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test pytest test-torch test-oldest lint chaos mutate engines claude-code reference constraints

demo: $(VENV)/.installed
	$(BIN)/decklog demo

test: lint pytest

# Collecting first compiles the tests and all that they import once, not in every worker. The run reports any error.
pytest: $(VENV)/.installed-dev
	$(BIN)/pytest --collect-only >/dev/null || true
	$(BIN)/pytest $(IN_PARALLEL)

# The tests that need PyTorch, which is too large for the usual environment.
TORCH := .venv-torch
test-torch: $(TORCH)/.installed
	$(TORCH)/bin/pytest tests/with_torch

# PyTorch itself comes from pip, whose settings say where the CPU build is.
$(TORCH)/.installed: pyproject.toml constraints.txt constraints-torch.txt | $(BIN)/uv
	$(PYTHON) -m venv --without-pip $(TORCH)
	$(BIN)/python -m pip --python $(TORCH) install --quiet --disable-pip-version-check --no-compile --no-deps \
		--constraint constraints-torch.txt torch
	$(UV_INSTALL) --python $(TORCH) --constraint constraints-torch.txt --editable '.[learn,judge]' hypothesis pytest
	@touch $@

# The tests, with the lowest version of each dependency that pyproject.toml allows. Two files are left out, since they
# need schemathesis and a newer FastAPI themselves.
OLDEST := $(VENV)/oldest
test-oldest: $(VENV)/.installed-dev
	$(BIN)/uv venv --quiet --clear --python $(BIN)/python $(OLDEST)
	$(BIN)/uv pip compile --quiet --python $(OLDEST) --resolution lowest-direct \
		--extra $(EXTRAS) pyproject.toml --output-file $(OLDEST)/pins.txt
	$(BIN)/uv pip install --quiet --python $(OLDEST) --requirement $(OLDEST)/pins.txt --editable . \
		httpx2 hypothesis langgraph-checkpoint-sqlite pip playwright pytest pytest-xdist uv
	$(OLDEST)/bin/pytest $(IN_PARALLEL) --ignore tests/server/test_rest.py --ignore tests/server/test_access.py

lint: $(VENV)/.installed-dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

FAULTS ?= 1000
chaos: $(VENV)/.installed-dev
	PYTHONPATH=tests $(BIN)/python -m chaos --store sqlite --faults $(FAULTS)
	PYTHONPATH=tests $(BIN)/python -m chaos --store postgres --faults $(FAULTS)
	PYTHONPATH=tests $(BIN)/python -m chaos --store sqlite --faults $(FAULTS) --work desk
	PYTHONPATH=tests $(BIN)/python -m chaos --store postgres --faults $(FAULTS) --work desk

mutate: $(VENV)/.installed-dev
	PYTHONPATH=tests $(BIN)/python -m chaos.mutate

# An effect inside DBOS and inside Temporal, whose `temporal` command must be on the PATH.
ENGINES := .venv-engines
engines: $(VENV)/.installed-dev
	$(BIN)/uv venv --quiet --allow-existing --python $(BIN)/python $(ENGINES)
	$(UV_INSTALL) --python $(ENGINES) --requirement examples/engines/requirements.txt --editable .
	$(ENGINES)/bin/python examples/engines/kill_and_resume.py

# The hook and the MCP server under the real Claude Code, with a stand-in for the model. It needs Node.js and npm.
CLIENT ?= .venv-claude-code
CLIENT_VERSION ?= 2.1.358
claude-code: $(VENV)/.installed-dev
	npm install --silent --ignore-scripts --prefix $(CLIENT) @anthropic-ai/claude-code@$(CLIENT_VERSION)
	PYTHONPATH=tests $(BIN)/python -m real_client node $(abspath $(CLIENT))/node_modules/@anthropic-ai/claude-code/cli-wrapper.cjs

reference: $(VENV)/.installed-dev
	$(BIN)/python tests/release/test_reference_tables.py
	$(BIN)/python tests/cli/test_cli_reference.py
	PYTHONPATH=tests $(BIN)/python tests/release/test_api_reference.py
	PYTHONPATH=tests $(BIN)/python tests/release/test_surface.py

# Pins whatever pyproject.toml has gained, and keeps the other pins. Delete a line to upgrade that package.
constraints: $(VENV)/.installed-dev
	$(BIN)/uv pip compile --quiet --no-header --no-annotate --python-version 3.11 \
		--extra $(EXTRAS) --group dev pyproject.toml --output-file constraints.txt

$(BIN)/pip:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.installed: pyproject.toml constraints.txt | $(BIN)/pip
	$(INSTALL) --editable .
	@touch $@

$(BIN)/uv: | $(BIN)/pip
	$(INSTALL) uv

$(VENV)/.installed-dev: pyproject.toml constraints.txt | $(BIN)/uv
	$(UV_INSTALL) --python $(VENV) --editable '.[$(EXTRAS)]' --group dev
	@touch $@ $(VENV)/.installed
