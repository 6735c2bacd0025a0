PYTHON ?= python3
VENV ?= .venv
# Most tests wait on servers, so more workers than cores pay. Each has a lab of its own.
WORKERS ?= 4
MARKS := not gpu and not slow
BIN := $(VENV)/bin
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt --editable

LAB_PACKAGES := fio gcc git hpcc libc6-dev libnss-wrapper procps psmisc python3 sudo tcsh tmux zsh \
	openssh-client openssh-server \
	mariadb-server-core munge slurm-client slurmctld slurmd slurmdbd slurmrestd \
	slurm-wlm-basic-plugins slurm-wlm-jwt-plugin slurm-wlm-mysql-plugin

.PHONY: help demo test test-all lint lab lab-down test-gpu screenshots lab-packages

help:
	@sed -n 's/^\([a-z-]*\):.*## /\1|/p' Makefile | awk -F'|' '{printf "make %-12s %s\n", $$1, $$2}'

demo: $(VENV)/installed ## open the console on a simulated cluster
	$(BIN)/gpuctl demo $(ARGS)

test: lab-packages $(VENV)/installed-dev ## install what the lab needs, and run the tests
	@scripts/python36.sh $(VENV)
	$(BIN)/pytest -m '$(MARKS)' --numprocesses $(WORKERS) --dist loadfile $(ARGS)

test-all: MARKS := not gpu
test-all: test ## the same, with the exhaustive matrices

lint: $(VENV)/installed-dev ## check style, types and layering
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/mypy scripts
	$(BIN)/lint-imports

lab: lab-packages $(VENV)/installed-dev ## start the lab, for work by hand
	@$(BIN)/python -m tests.lab up

lab-down: $(VENV)/installed-dev ## stop it
	@$(BIN)/python -m tests.lab down

test-gpu: $(VENV)/installed-dev ## compare the probe with nvidia-smi on a real GPU, reading only
	$(BIN)/pytest -m gpu tests/gpu $(ARGS)

screenshots: $(VENV)/installed-dev ## write screenshots/ from the demo
	@scripts/apt-install.sh fonts-dejavu-core
	$(BIN)/python scripts/screenshots.py

lab-packages:
	@scripts/apt-install.sh $(LAB_PACKAGES)

$(BIN)/pip:
	@scripts/venv.sh $(PYTHON) $(VENV)

$(VENV)/installed: pyproject.toml constraints.txt | $(BIN)/pip
	$(INSTALL) .
	@touch $@

$(VENV)/installed-dev: pyproject.toml constraints.txt | $(BIN)/pip
	$(INSTALL) '.[dev]'
	@touch $@ $(VENV)/installed
