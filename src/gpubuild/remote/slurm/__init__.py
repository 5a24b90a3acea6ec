"""Sessions under `launcher = "slurm"`: one build, jobs that share the tests, one report."""
