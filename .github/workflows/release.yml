# Builds the wheels and the binaries, and runs the examples with each. For a tag, it puts them into a draft release.
name: Release

on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

env:
  RUST_VERSION: "1.95"

jobs:
  build:
    name: ${{ matrix.target }}
    runs-on: ${{ matrix.runner }}
    strategy:
      fail-fast: false
      matrix:
        # Each runner has the target's processor, so that it can run what it builds. A Linux binary needs the glibc of
        # its runner, which is why those are old.
        include:
          - { target: x86_64-unknown-linux-gnu, runner: ubuntu-22.04 }
          - { target: aarch64-unknown-linux-gnu, runner: ubuntu-22.04-arm }
          - { target: x86_64-apple-darwin, runner: macos-15-intel }
          - { target: aarch64-apple-darwin, runner: macos-15 }
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"

      - name: Build the binary
        env:
          ARCHIVE: dist/lkp-${{ matrix.target }}.tar.gz
          CARGO_PROFILE_RELEASE_STRIP: "true"
        run: |
          rustup toolchain install "$RUST_VERSION" --profile minimal
          cargo "+$RUST_VERSION" install --locked --path . --root "$RUNNER_TEMP/lkp" --target-dir "$RUNNER_TEMP/target"
          mkdir dist
          tar -czf "$ARCHIVE" README.md LICENSE-APACHE LICENSE-MIT -C "$RUNNER_TEMP/lkp/bin" lkp
      - name: Check that the tag is the version
        if: github.ref_type == 'tag'
        run: test "$("$RUNNER_TEMP/lkp/bin/lkp" --version)" = "lkp ${GITHUB_REF_NAME#v}"

      - name: Build the wheel
        uses: PyO3/maturin-action@v1
        with:
          target: ${{ matrix.target }}
          rust-toolchain: ${{ env.RUST_VERSION }}
          manylinux: "2_28"
          args: --release --locked --manifest-path python/Cargo.toml --out dist
      - name: Build the source distribution
        if: matrix.target == 'aarch64-apple-darwin'
        uses: PyO3/maturin-action@v1
        with:
          command: sdist
          rust-toolchain: ${{ env.RUST_VERSION }}
          args: --manifest-path python/Cargo.toml --out dist

      - name: Run the examples
        run: |
          scripts/try-installed "$RUNNER_TEMP/lkp/bin/lkp"
          python -m venv "$RUNNER_TEMP/venv"
          "$RUNNER_TEMP/venv/bin/pip" install dist/*.whl polars
          scripts/try-installed "$RUNNER_TEMP/venv/bin/lkp" "$RUNNER_TEMP/venv/bin/python"

      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.target }}
          path: dist
          if-no-files-found: error

  draft:
    if: github.ref_type == 'tag'
    needs: build
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v4
        with:
          merge-multiple: true
      - name: Draft the release
        env:
          GH_TOKEN: ${{ github.token }}
          GH_REPO: ${{ github.repository }}
        run: |
          sums=$(sha256sum -- *)
          echo "$sums" >SHA256SUMS
          gh release create "$GITHUB_REF_NAME" --draft --verify-tag --title "lkp ${GITHUB_REF_NAME#v}" --notes "" ./*
