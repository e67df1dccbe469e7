# Each target sets up what it needs in .venv. ARGS is passed on, as in: make run ARGS="--context prod"

VENV := .venv
BIN := $(VENV)/bin
PYTHON ?= $(shell for name in python3 python3.14 python3.13 python3.12 python3.11; do \
	$$name -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null && echo $$name && exit; \
	done; echo python3)
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check --no-deps --no-compile
COMPILE := $(VENV)/pins/bin/uv pip compile --quiet --universal --python-version 3.11 \
	--annotation-style line --custom-compile-command "make pins" $(ARGS)

# Modules are compiled on first use, and not again by each of the hundreds of processes that tests start.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: help demo run test faults lint bench score pins openapi

help:
	@echo "make demo    Serve a recorded cluster's history; needs no cluster"
	@echo "make run     Record and serve the cluster of the current kubeconfig context"
	@echo "make test    Run the tests; ARGS=--thorough adds the slowest, which CI leaves out"
	@echo "make faults  Put two watchers through 1,000 seeded faults; ARGS=\"--seed 2\" for others"
	@echo "make lint    Check style, types and layers"
	@echo "make bench   Run the benchmarks"
	@echo "make score   Score the model of admission against Kueue; ARGS=FILE for watch files of your own"
	@echo "make pins    Bring requirements*.txt into line with pyproject.toml; ARGS=--upgrade for the newest"
	@echo "make openapi Bring docs/openapi.json into line with the routes"

demo run: $(VENV)/.runtime
	@exec $(BIN)/kueue-history $@ $(ARGS)

# Each process has its own Postgres and control plane, so more only compete. Fewer leave two cores idle.
# The programs download while the first tests run, and a test that needs one waits for it.
test: $(VENV)/.dev
	$(BIN)/python -m tests.support.tools & \
	$(BIN)/python -m pytest --numprocesses 3 --dist loadfile $(ARGS); status=$$?; wait $$! && exit $$status

faults: $(VENV)/.dev
	$(BIN)/python -m tests.faults $(ARGS)

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: $(VENV)/.dev
	$(BIN)/python -m bench $(ARGS)

score: $(VENV)/.dev
	$(BIN)/python -m bench.score $(ARGS)

openapi: $(VENV)/.runtime
	$(BIN)/python -c 'import api.openapi, json; print(json.dumps(api.openapi.document(), indent=1))' > docs/openapi.json

pins: $(VENV)/pins/bin/uv
	$(COMPILE) pyproject.toml --all-extras --output-file requirements.txt
	$(COMPILE) --group build --constraint requirements.txt --output-file requirements-build.txt
	$(COMPILE) --group dev --constraint requirements.txt --constraint requirements-build.txt \
		--output-file requirements-dev.txt

$(VENV)/.created:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null || { \
		echo "kueue-history needs Python 3.11 or later, but $(PYTHON) is: $$($(PYTHON) --version 2>&1)"; \
		echo "Install a newer Python, or name one: make $(MAKECMDGOALS) PYTHON=/path/to/python3"; \
		exit 1; } >&2
	@$(PYTHON) -m venv $(VENV) || { \
		echo "Could not create $(VENV). On Debian and Ubuntu, install the package python3-venv."; \
		exit 1; } >&2
	@touch $@

$(VENV)/.runtime: requirements.txt requirements-build.txt pyproject.toml | $(VENV)/.created
	@echo "Installing kueue-history into $(VENV) ..."
	@$(INSTALL) --requirement requirements.txt --requirement requirements-build.txt
	@$(INSTALL) --no-build-isolation --editable .
	@touch $@

$(VENV)/.dev: requirements-dev.txt $(VENV)/.runtime
	@echo "Installing the development tools into $(VENV) ..."
	@$(INSTALL) --requirement requirements-dev.txt
	@touch $@

# Apart from the rest, so that it works when the pins do not.
$(VENV)/pins/bin/uv:
	$(PYTHON) -m venv $(VENV)/pins
	$(VENV)/pins/bin/pip install --quiet --disable-pip-version-check uv==0.13.15
