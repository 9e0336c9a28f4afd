name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  check:
    runs-on: ubuntu-latest
    # The script installs Debian's packages for the tests, and this is the oldest supported Python.
    container: python:3.11-bookworm
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0 # The script installs the project from its git history too.
      - uses: mamba-org/setup-micromamba@v2 # With it, the script also tests on the newest Python.
        with:
          init-shell: none
      - run: git config --global --add safe.directory '*'
      - run: .ci/run
