name: CI

on:
  push:
    branches: [main]
  pull_request:
  workflow_dispatch:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

jobs:
  checks:
    runs-on: ubuntu-24.04
    timeout-minutes: 240
    env:
      PIP_NO_CACHE_DIR: "1"
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - name: Make room for torch and nvcc
        run: sudo rm -rf /usr/local/lib/android /usr/share/dotnet
      - run: exec .ci/run
      - name: Upload the example's reports
        if: always()
        uses: actions/upload-artifact@v6
        with:
          name: reports-${{ github.run_attempt }}
          include-hidden-files: true
          path: |
            .gpubuild/reports
            .gpubuild/logs
