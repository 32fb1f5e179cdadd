name: CI

on:
  push:
    branches: [main]
  pull_request:
  workflow_call:

permissions:
  contents: read

jobs:
  checks:
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    container:
      image: rust:1.95-bookworm
      # The tests mount disks, and start a Kubernetes node, whose own overlays cannot lie on the container's.
      options: --privileged --init --volume /tmp
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-node@v4
        with:
          node-version: 20
      - uses: mamba-org/setup-micromamba@v2
        with:
          init-shell: none
      - name: Install what .ci/run expects
        run: |
          git config --global --add safe.directory "$PWD"
          rustup component add clippy rustfmt
          apt-get update -qq
          apt-get install -qy --no-install-recommends maven openjdk-17-jdk-headless python3-pip python3-venv
      - run: .ci/run
