name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

jobs:
  ci:
    name: ${{ matrix.stages || 'default stages' }}
    strategy:
      fail-fast: false
      matrix:
        stages: ['', packages, tarball]
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    container:
      image: debian:12
      # The tests make network namespaces and set their sysctls. They also kill ranks, whose children someone must reap.
      options: --privileged --init --shm-size=1g
    steps:
      - name: Install what the actions need
        run: apt-get update && apt-get install -y --no-install-recommends bzip2 ca-certificates git
      - uses: actions/checkout@v4
      - uses: mamba-org/setup-micromamba@v2
        with:
          init-shell: none
      - name: Trust the checkout, which belongs to the runner's user
        run: git config --global --add safe.directory '*'
      - name: Leave clang 14's sanitizers the address space that they expect
        run: echo 28 >/proc/sys/vm/mmap_rnd_bits
      - run: .ci/run ${{ matrix.stages }}
      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() }}
        with:
          name: ${{ matrix.stages || 'logs' }}
          path: |
            build-ci/logs/
            build-ci/packages/*.*
