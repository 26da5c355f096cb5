# The regression gate, on a runner of your own with an NVIDIA GPU. docs/pytest.md says how to adapt it.
name: GPU gate

# Not on pull requests: their code would run on your machine.
on:
  push:
    branches: [main]
  workflow_dispatch:

permissions:
  contents: read

env:
  TESTS: examples/test_filter.py
  PACKET: .ci/tests-packet # From pytest --verify-certify.
  CUDA: cuda13 # Or cuda12, after the runner's driver.

jobs:
  gate:
    runs-on: [self-hosted, linux, gpu]
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"
      - name: Install
        run: |
          python -m venv --clear "$RUNNER_TEMP/venv"
          "$RUNNER_TEMP/venv/bin/pip" install ".[$CUDA]" pytest torch
          echo "$RUNNER_TEMP/venv/bin" >> "$GITHUB_PATH"
      - name: Self-test the GPU
        run: verify doctor --backend cuda
      - name: Gate the tests
        run: >-
          pytest "$TESTS" --verify-gate="$PACKET"
          --verify-json="$RUNNER_TEMP/gate/tests.json" --junitxml="$RUNNER_TEMP/gate/tests.xml"
      - name: Report what changed
        if: ${{ !cancelled() }}
        run: verify report "$RUNNER_TEMP/gate/tests.json" --out "$RUNNER_TEMP/gate/tests.html"
      - name: Gate the case files
        if: ${{ !cancelled() }}
        run: verify gate reports/packet --junit "$RUNNER_TEMP/gate/cases.xml" --markdown "$GITHUB_STEP_SUMMARY"
      - uses: actions/upload-artifact@v6
        if: ${{ !cancelled() }}
        with:
          name: gate
          path: ${{ runner.temp }}/gate
