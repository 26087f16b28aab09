name: Release

on:
  push:
    tags: ['v*']

permissions:
  contents: read

jobs:
  tarball:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    container:
      image: debian:12
      # The tarball is tried in network and mount namespaces.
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
      - name: Check that the tag names this version
        run: grep -qF "AC_INIT([weft], [${GITHUB_REF_NAME#v}])" configure.ac
      - run: .ci/run tarball
      - uses: actions/upload-artifact@v4
        with:
          name: tarball
          path: build-ci/tarball/weft-*-linux-*.tar.gz
          if-no-files-found: error

  publish:
    needs: tarball
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v4
        with:
          name: tarball
      - name: Publish the release
        env:
          GH_TOKEN: ${{ github.token }}
          GH_REPO: ${{ github.repository }}
        run: |
          sha256sum weft-*.tar.gz >SHA256SUMS
          gh release create "$GITHUB_REF_NAME" --verify-tag --title "Weft ${GITHUB_REF_NAME#v}" \
            --notes 'CHANGELOG.md says what is new, and docs/install.md how to install it.' weft-*.tar.gz SHA256SUMS
