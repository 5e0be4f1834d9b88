# Checks the GPU tests on an ordinary runner. It needs no GPU and no secret, so it also works for pull requests from forks.
name: gpucheck

on:
  pull_request:
  push:
    branches: [main, master]

permissions:
  contents: read

jobs:
  gpucheck:
    runs-on: ubuntu-latest
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
      - run: rustup update --no-self-update stable
      - id: tool
        uses: actions/cache@v4
        with:
          path: ~/.cargo/bin/cargo-gpucheck
          key: gpucheck-${{ runner.arch }}-@KEY@
      - if: steps.tool.outputs.cache-hit != 'true'
        run: @INSTALL@
      - uses: Swatinem/rust-cache@v2
        with:
          workspaces: @FOLDER@
      # If kernels are compiled at run time, run `cargo gpucheck setup` first.
      - run: cargo gpucheck@FLAGS@ --check-profile ci --html "$RUNNER_TEMP/gpucheck.html"
        working-directory: @FOLDER@
      - if: ${{ !cancelled() }}
        uses: actions/upload-artifact@v4
        with:
          name: gpucheck-report
          path: ${{ runner.temp }}/gpucheck.html
          if-no-files-found: ignore
