name: tests

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  tox:
    name: ${{ matrix.env }} on ${{ matrix.os }}
    runs-on: ${{ matrix.os }}
    timeout-minutes: 45
    strategy:
      fail-fast: false
      matrix:
        include:
          - { os: ubuntu-latest, python: "3.11", env: "ruff,mypy,tests,install" }
          - { os: ubuntu-24.04-arm, python: "3.12", env: "tests,arm" }
          - { os: windows-latest, python: "3.12", env: "tests,install,windows" }
          - { os: macos-latest, python: "3.12", env: "tests,install" }
          - { os: ubuntu-latest, python: "3.11", env: "oldest,releases" }
          - { os: ubuntu-latest, python: "3.14", env: newest }
          - { os: ubuntu-latest, python: "3.11", env: openvino }
          - { os: ubuntu-latest, python: "3.11", env: web }
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: ${{ matrix.python }}
      - run: python -m pip install tox
      - run: python -m tox -e "${{ matrix.env }}"
        env:
          CHROMIUM: /usr/bin/google-chrome
