name: CI

on:
  push:
    branches: [main]
  pull_request:
  schedule:
    - cron: "17 3 * * *"
  workflow_dispatch:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.event_name }}-${{ github.ref }}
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
      - name: Run the checks, and at night or on request the exhaustive tests too
        run: exec .ci/run ${{ contains(fromJSON('["schedule", "workflow_dispatch"]'), github.event_name) && '--all' || '' }}
      - name: Upload the example's reports
        if: always()
        uses: actions/upload-artifact@v6
        with:
          name: reports-${{ github.run_attempt }}
          include-hidden-files: true
          path: |
            .gpubuild/reports
            .gpubuild/logs
