"""Sessions as steps of a GitHub Actions job."""
