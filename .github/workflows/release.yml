# A tag such as v0.1.0 builds the wheels, the source distribution and the command, and drafts a release with them.
name: release

on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

jobs:
  check:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - uses: EmbarkStudios/cargo-deny-action@v2
      - run: python3 tools/check.py --lint
      - run: python3 tools/check_install.py

  build:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-latest, ubuntu-24.04-arm, macos-latest, windows-latest]
    runs-on: ${{ matrix.os }}
    defaults:
      run:
        shell: bash
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - uses: PyO3/maturin-action@v1
        with:
          args: --release --out dist ${{ matrix.os == 'ubuntu-latest' && '--sdist' || '' }}
          manylinux: "2_28"
      - name: Run the demo from the wheel
        run: |
          python -m pip install dist/*.whl
          hyperslab demo "$RUNNER_TEMP/demo"
      - name: Build the command
        run: |
          cargo install --locked --path crates/cli --target-dir "$RUNNER_TEMP/target" --root "$RUNNER_TEMP/command"
          cp LICENSE-* THIRD-PARTY.md "$RUNNER_TEMP/command/bin"
          (cd "$RUNNER_TEMP/command/bin" && tar czf - .) > "hyperslab-$RUNNER_OS-$RUNNER_ARCH.tar.gz"
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.os }}
          path: |
            dist/*
            hyperslab-*.tar.gz

  draft:
    if: github.ref_type == 'tag'
    needs: [check, build]
    runs-on: ubuntu-latest
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v4
        with:
          merge-multiple: true
      - run: gh release create "$GITHUB_REF_NAME" --repo "$GITHUB_REPOSITORY" --draft --generate-notes dist/* ./*.tar.gz
        env:
          GH_TOKEN: ${{ github.token }}
