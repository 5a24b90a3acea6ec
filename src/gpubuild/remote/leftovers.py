"""Ends the jobs and containers that killed runs left."""

from collections.abc import Mapping
from pathlib import Path

from gpubuild.remote import ledger


def end_leftovers(cache_dir: Path, environ: Mapping[str, str]) -> None:
    if not ledger.has_records(cache_dir):
        return
    from gpubuild.remote.containers.removal import remove_leftover_containers
    from gpubuild.remote.slurm.jobs import LEDGER_KIND, end_jobs

    ledger.sweep(cache_dir, LEDGER_KIND, end_jobs, environ)
    remove_leftover_containers(cache_dir, environ)
