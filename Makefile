PYTHON ?= python3
CASE ?= ring-100k-q4
BIN := .venv/bin

# cuda12 or cuda13, after the driver; empty on a machine with no GPU.
CUDA ?= $(shell nvidia-smi 2>/dev/null | sed -n 's/.*CUDA Version: \(1[23]\).*/cuda\1/p')

.PHONY: run test frameworks lint reports
.PRECIOUS: .venv/%.installed

run: .venv/$(or $(CUDA),cpu).installed
	$(BIN)/verify case $(CASE)

test: .venv/$(or $(CUDA),nvrtc).installed .venv/test.installed
	$(BIN)/python -m pytest

# PyTorch and JAX are large, so their tests skip until this has been made.
frameworks: .venv/frameworks.installed

lint: .venv/lint.installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# On a GPU, after `make run frameworks`: the certificates and timings in reports/.
VERIFY ?= $(BIN)/verify
RINGS := $(basename $(notdir $(wildcard fixtures/ring-*.toml)))
CERTIFICATES := $(foreach kernel,fma compensated mixed wide,$(RINGS:%=reports/certificates/%.$(kernel).json))
EXAMPLES := $(foreach name,cupy torch jax triton,reports/examples/$(name).json)
.PHONY: $(CERTIFICATES) $(EXAMPLES)

reports: $(CERTIFICATES) $(EXAMPLES)
	$(VERIFY) bench ring-1m-q4 --backend cuda --json > reports/ring-1m-q4.cuda.json

$(CERTIFICATES): reports/certificates/%.json:
	$(VERIFY) case $(basename $*) --kernel $(subst .,,$(suffix $*)) --backend cuda --json > $@.new
	mv $@.new $@

$(EXAMPLES): reports/examples/%.json:
	$(VERIFY) case examples/case.toml --kernel examples/with_$*.py:horner \
		--arrays $(subst triton,torch,$*) --backend cuda --json > $@.new
	mv $@.new $@

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/%.installed: pyproject.toml | $(BIN)/pip
	$(BIN)/python -m pip install --quiet --editable '.$(if $(filter cpu,$*),,[$*])'
	touch $@
