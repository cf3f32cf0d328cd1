name: test

on:
  push:
    branches: [main]
  pull_request:
  schedule:
    - cron: "17 3 * * 1"
  workflow_dispatch:

permissions:
  contents: read

jobs:
  test:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-latest, macos-latest]
    runs-on: ${{ matrix.os }}
    env:
      # Changes get the quick suite. The weekly run, and one started by hand, get everything.
      ALL: ${{ github.event_name == 'schedule' || github.event_name == 'workflow_dispatch' }}
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          # The last is the default; with --all, the core tests run on the first as well.
          python-version: |
            3.9
            3.11
      - uses: actions/setup-node@v4
        with:
          node-version: 22
      # For the slice on the newest Python and git.
      - if: env.ALL == 'true'
        uses: mamba-org/setup-micromamba@v2
        with:
          init-shell: none
      # For the slice that hides /proc. Ubuntu allows no user namespaces by default.
      - if: env.ALL == 'true' && runner.os == 'Linux'
        run: sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0
      - if: env.ALL == 'false'
        run: scripts/test
      - if: env.ALL == 'true'
        run: scripts/test --all
