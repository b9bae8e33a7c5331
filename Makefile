# Each command sets up what it needs. PYTHON picks the interpreter of a new environment; ARGS goes to the program.
VENV ?= .venv
BENCH_VENV ?= .venv-bench
PACKAGES_VENV ?= .venv-packages
WAGTAIL ?= newest
WAGTAIL_VENV ?= $(if $(filter lts,$(WAGTAIL)),.venv-wagtail-lts,.venv-wagtail)
PORT ?= 8000
DATABASE ?= sqlite
SIZE ?= full

# Many tests start a process, and each would otherwise compile the packages again.
unexport PYTHONDONTWRITEBYTECODE

PIP = -m pip install --quiet --disable-pip-version-check
WAGTAIL_RELEASE = $(if $(filter lts,$(WAGTAIL)),wagtail==7.4.5 django==5.2.20,wagtail==8.1.1)
MANAGE = $(VENV)/bin/python example/manage.py
# Slow tests come in runs, so a worker that took many tests at once would finish long after the others.
PYTEST_IN_PARALLEL = $(VENV)/bin/python -m pytest --numprocesses auto --maxprocesses 4 --maxschedchunk 8

.PHONY: help demo serve test test-projects test-servers test-packages test-wagtail load load-tests lint bench bench-wagtail scale jobs

help:
	@echo "make demo    drive the example site with the official MCP client"
	@echo "make serve   keep the example site running, for your own client"
	@echo "make test    run the tests that need no browser, Node.js or database server, except the next two kinds"
	@echo "make test-projects  run the manual, the tutorial and the demo as whole projects, in processes of their own"
	@echo "make test-servers   run the tests that start gunicorn, uvicorn, a worker or another site"
	@echo "make test-packages  compare the tools with the admin's pages on popular admin packages"
	@echo "make test-wagtail   compare the tools with Wagtail's editor (WAGTAIL=newest|lts)"
	@echo "make load    run the load and fault tests (DATABASE=sqlite|postgres|mariadb, SIZE=full|quick)"
	@echo "make lint    check style, types, import rules and migrations"
	@echo "make bench   time Handrail beside its peers (ARGS=--help for the options)"
	@echo "make bench-wagtail  count the calls, bytes and CPU of a page edit beside wagtail-mcp"
	@echo "make scale   time each feature through each caller, and at ten times the size"
	@echo "make jobs    count the calls and bytes of 25 jobs of shop and support staff (ARGS=serve serves their site)"

demo: $(VENV)/.example
	@$(VENV)/bin/python example/demo.py

serve: $(VENV)/.example
	@$(MANAGE) migrate --verbosity 0
	@$(MANAGE) seed
	@$(MANAGE) connect http://127.0.0.1:$(PORT)
	@$(MANAGE) db_worker --no-reload --verbosity 0 & trap "kill $$! 2>/dev/null" EXIT; $(MANAGE) runserver 127.0.0.1:$(PORT)

test: $(VENV)/.dev
	$(PYTEST_IN_PARALLEL) -m "not (broker or browser or install or load or node or project or server)" $(ARGS)

test-projects: $(VENV)/.dev
	$(PYTEST_IN_PARALLEL) -m project $(ARGS)

test-servers: $(VENV)/.dev
	$(PYTEST_IN_PARALLEL) -m "server and not (broker or browser or install or node)" $(ARGS)

test-packages: $(PACKAGES_VENV)/.packages
	$(PACKAGES_VENV)/bin/python -m pytest --ds=tests.packages.settings tests/packages $(ARGS)

test-wagtail: $(WAGTAIL_VENV)/.wagtail
	$(WAGTAIL_VENV)/bin/python -m pytest --ds=tests.wagtail.settings --confcutdir=tests/wagtail tests/wagtail $(ARGS)

load: $(VENV)/.dev
	.ci/with $(DATABASE) $(MAKE) --no-print-directory load-tests

load-tests: $(if $(filter mariadb,$(DATABASE)),$(VENV)/.mariadb)
	HANDRAIL_LOAD=$(SIZE) $(VENV)/bin/python -m pytest tests/load $(ARGS)

lint: $(VENV)/.dev
	$(VENV)/bin/ruff check .
	$(VENV)/bin/ruff format --check .
	$(VENV)/bin/mypy
	$(VENV)/bin/lint-imports --no-logo
	NEWSROOM_DATA=$(VENV) $(MANAGE) makemigrations --check --dry-run handrail blog

bench: $(BENCH_VENV)/.bench
	@$(BENCH_VENV)/bin/python -m benchmarks $(ARGS)

bench-wagtail: $(WAGTAIL_VENV)/peer
	@$(WAGTAIL_VENV)/bin/python -m benchmarks.wagtail $< $(ARGS)

scale: $(VENV)/.example $(WAGTAIL_VENV)/.wagtail
	@$(VENV)/bin/python -m benchmarks.scale --wagtail $(WAGTAIL_VENV)/bin/python $(ARGS)

jobs: $(VENV)/.dev
	@$(VENV)/bin/python -m benchmarks.jobs $(ARGS)

$(VENV)/bin/python $(PACKAGES_VENV)/bin/python:
	@python=$(or $(PYTHON),$$(.ci/python 11)) && "$$python" -m venv $(@:/bin/python=)

$(BENCH_VENV)/bin/python $(WAGTAIL_VENV)/bin/python:
	@python=$(or $(PYTHON),$$(.ci/python 13 2>/dev/null || .ci/python 11)) && "$$python" -m venv $(@:/bin/python=)

$(VENV)/.example: pyproject.toml requirements-example.txt | $(VENV)/bin/python
	@echo "Installing Handrail in $(VENV) ..."
	@$(VENV)/bin/python $(PIP) --editable . --requirement requirements-example.txt
	@touch $@

$(VENV)/.dev: pyproject.toml requirements-example.txt requirements-dev.txt | $(VENV)/bin/python
	@echo "Installing Handrail and its development tools in $(VENV) ..."
	@$(VENV)/bin/python $(PIP) --editable . --requirement requirements-dev.txt
	@touch $@ $(VENV)/.example

$(VENV)/.mariadb: requirements-mariadb.txt | $(VENV)/.dev
	@$(VENV)/bin/python $(PIP) --requirement requirements-mariadb.txt
	@touch $@

$(PACKAGES_VENV)/.packages: pyproject.toml requirements-example.txt requirements-packages.txt | $(PACKAGES_VENV)/bin/python
	@echo "Installing Handrail and the admin packages in $(PACKAGES_VENV) ..."
	@$(PACKAGES_VENV)/bin/python $(PIP) --no-compile --editable . --requirement requirements-packages.txt
	@touch $@

$(WAGTAIL_VENV)/.wagtail: Makefile pyproject.toml requirements-example.txt requirements-wagtail.txt | $(WAGTAIL_VENV)/bin/python
	@echo "Installing Handrail and Wagtail in $(WAGTAIL_VENV) ..."
	@$(WAGTAIL_VENV)/bin/python $(PIP) --no-compile --editable ".[wagtail]" --requirement requirements-wagtail.txt $(WAGTAIL_RELEASE)
	@touch $@

$(WAGTAIL_VENV)/peer: requirements-wagtail-mcp.txt | $(WAGTAIL_VENV)/.wagtail
	@rm -rf $@
	@$(WAGTAIL_VENV)/bin/python $(PIP) --no-deps --target $@ --requirement $<

$(BENCH_VENV)/.bench: pyproject.toml requirements-bench.txt | $(BENCH_VENV)/bin/python
	@echo "Installing Handrail and its peers in $(BENCH_VENV) ..."
	@$(BENCH_VENV)/bin/python $(PIP) --editable . --requirement requirements-bench.txt
	@touch $@
