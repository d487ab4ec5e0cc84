name: tests
on:
  pull_request:
  push:
    branches: [main]
permissions:
  contents: read
jobs:
  tox:
    strategy:
      fail-fast: false
      matrix:
        include:
          - {os: ubuntu-latest, python: "3.11", env: lint}
          - {os: ubuntu-latest, python: "3.11", env: oldest}
          - {os: ubuntu-latest, python: "3.13", env: py}
          - {os: ubuntu-latest, python: "3.13", env: agents}
          - {os: macos-latest, python: "3.13", env: desktop}
          - {os: windows-latest, python: "3.13", env: desktop}
    runs-on: ${{ matrix.os }}
    timeout-minutes: 40
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
      - uses: actions/setup-python@v7
        with:
          python-version: ${{ matrix.python }}
      - run: pip install tox tox-uv
      - if: matrix.env == 'agents'
        run: sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0 # The tests make a network namespace.
      - run: tox -e ${{ matrix.env }}
