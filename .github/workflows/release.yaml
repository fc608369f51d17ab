# Builds a tag such as v0.2.0 into a draft release, for a maintainer to publish.
name: release
on:
  push:
    tags: ["v*"]
permissions:
  contents: read

jobs:
  build:
    strategy:
      matrix:
        runner: [ubuntu-24.04, ubuntu-24.04-arm, macos-15, macos-15-intel]
    runs-on: ${{ matrix.runner }}
    steps:
      - uses: actions/checkout@v5
      - name: Check that the tag is the version
        run: grep -Fx "version = \"${GITHUB_REF_NAME#v}\"" Cargo.toml
      - run: rustup toolchain install 1.95 --profile minimal && rustup default 1.95
      - run: scripts/release build "$RUNNER_TEMP/release"
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.runner }}
          path: ${{ runner.temp }}/release

  draft:
    needs: build
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/checkout@v5
      - uses: actions/download-artifact@v4
        with:
          path: ${{ runner.temp }}/release
          merge-multiple: true
      # scripts/tools takes Helm and kubectl from conda-forge, with the runner's conda, and qemu from apt.
      - run: sudo apt-get update
      - run: scripts/release merge "$RUNNER_TEMP/release" "$GITHUB_SERVER_URL/$GITHUB_REPOSITORY/releases/download/$GITHUB_REF_NAME"
      - run: scripts/check-release "$RUNNER_TEMP/release"
      - run: awk -v version="${GITHUB_REF_NAME#v}" '/^## /{on=($2==version);next} on' CHANGELOG.md >"$RUNNER_TEMP/notes.md"
      - run: gh release create "$GITHUB_REF_NAME" --draft --verify-tag --notes-file "$RUNNER_TEMP/notes.md" "$RUNNER_TEMP"/release/*
        env:
          GH_TOKEN: ${{ github.token }}
