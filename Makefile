PYTHON ?= python3
CASE ?= ring-100k-q4
BIN := .venv/bin

# cuda12 or cuda13, after the driver; empty on a machine with no GPU.
CUDA ?= $(shell nvidia-smi 2>/dev/null | sed -n 's/.*CUDA Version: \(1[23]\).*/cuda\1/p')

.PHONY: run test test-long test-lowest frameworks lint replay gate baseline schema reports sanitize
.PRECIOUS: .venv/%.installed

QUICK_TESTS := -m pytest --numprocesses logical --maxprocesses 8 -m 'not long'

run: .venv/$(or $(CUDA),cpu).installed
	$(BIN)/verify case $(CASE)

test: .venv/$(or $(CUDA),nvrtc).installed .venv/test.installed
	$(BIN)/python $(QUICK_TESTS)

test-long: .venv/$(or $(CUDA),nvrtc).installed .venv/test.installed
	$(BIN)/python -m pytest --numprocesses 2 -m long

test-lowest: .venv/lowest/installed
	.venv/lowest/bin/python $(QUICK_TESTS)

# Each `name>=version` in pyproject.toml becomes `name==version`, so a false bound stops the install.
.venv/lowest/installed: pyproject.toml
	$(PYTHON) -m venv --clear $(@D)
	grep -v '^lint =' $< | grep -oE '"[^" ]+>=[0-9.]+' | sed -E 's/"|\[.*\]//g; s/>=/==/' > $(@D)/pins.txt
	$(@D)/bin/python -m pip install --quiet --constraint $(@D)/pins.txt \
		--editable '.[test,cluster,frameworks,$(or $(CUDA),nvrtc)]'
	touch $@

# PyTorch and JAX are large, so their tests skip until this has been made.
frameworks: .venv/frameworks.installed

# Where pip is offered a CPU build of this version, a newer one would bring gigabytes of CUDA.
.venv/frameworks.installed: PINS := torch==2.13.0

lint: .venv/lint.installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

VERIFY ?= $(BIN)/verify

replay: .venv/cpu.installed
	$(VERIFY) replay reports/packet

# Our kernels have the same bits on every CPU. `make baseline` accepts a change to them.
gate: .venv/test.installed
	$(VERIFY) gate .ci/packet --fail-on bits
	$(BIN)/pytest --quiet examples/test_filter.py --verify-gate=.ci/tests-packet

baseline: .venv/test.installed
	$(VERIFY) certify ring-10k-q4 examples/case.toml --kernel fma --kernel compensated \
		--backend cpu --out .ci/packet
	$(BIN)/pytest --quiet examples/test_filter.py --verify-certify=.ci/tests-packet

schema: .venv/cpu.installed
	$(BIN)/python -m verify.evidence.schema > docs/certificate.schema.json

# On a GPU, after `make run frameworks`: all that reports/ holds from one.
EXAMPLES := $(foreach name,cupy torch jax triton,reports/examples/$(name).json)
TIMED := $(wildcard fixtures/ring-*.toml) $(foreach name,grid random rmat,fixtures/$(name)-1m-q4.toml)
TIMED += fixtures/heat-grid-1m.toml
TIMINGS := $(TIMED:fixtures/%.toml=reports/timing/%.cuda.json.gz)
HASHES := reports/ring-hashes.cuda.json
.PHONY: $(EXAMPLES) $(TIMINGS) $(HASHES) reports/packet reports/scan reports/softmax

reports: reports/packet $(HASHES) reports/scan reports/softmax $(EXAMPLES) $(TIMINGS)
	$(BIN)/python -m benchmarks.counters > reports/counters.cuda.json

$(TIMINGS): reports/timing/%.cuda.json.gz:
	$(VERIFY) bench $* --backend cuda --json $(if $(filter ring-1m-q4,$*),--bounds) \
		--runs $(if $(filter ring-%-q4 ring-%-q16,$*),2,1) > $@.new
	gzip -n < $@.new > $@
	rm $@.new

sanitize:
	for tool in memcheck racecheck; do \
		compute-sanitizer --tool $$tool --error-exitcode 1 $(BIN)/python -m tests.sanitize || exit; \
	done
	compute-sanitizer --tool synccheck --error-exitcode 1 $(BIN)/python -m tests.sanitize portable

reports/packet:
	$(VERIFY) certify --backend cuda --jobs 8 --out $@
	$(VERIFY) gate $@ --jobs 8 --fail-on bits

$(HASHES):
	$(VERIFY) certify 'ring-*' --kernel all --backend cuda --jobs 6 --out $@.packet
	$(BIN)/python benchmarks/output_hashes.py $@.packet > $@.new
	mv $@.new $@
	rm -r $@.packet

reports/scan:
	$(VERIFY) model h100 --trial --json > $@/trial.json
	$(BIN)/python benchmarks/scan_libraries.py > $@/libraries.json
	$(BIN)/python -m benchmarks.row_counters scan > $@/counters.json

reports/softmax:
	$(BIN)/python benchmarks/softmax_pilot.py > $@/pilot.json
	for rows in 1 16 32 64; do \
		$(VERIFY) bench rms-softmax-$${rows}x131072 --runs 2 --json > $@/$$rows.json || exit; \
		gzip -nf $@/$$rows.json; \
	done
	$(BIN)/python -m benchmarks.row_counters softmax > $@/counters.json

$(EXAMPLES): reports/examples/%.json:
	$(VERIFY) case examples/case.toml --kernel examples/with_$*.py:horner \
		--arrays $(subst triton,torch,$*) --backend cuda --json > $@.new
	mv $@.new $@

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/%.installed: pyproject.toml | $(BIN)/pip
	$(BIN)/python -m pip install --quiet --editable '.$(if $(filter cpu,$*),,[$*])' $(PINS)
	touch $@
