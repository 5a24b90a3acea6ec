"""Keeps `--lf` right: pytest saves its failures as it ends, and so not if it dies."""

import json
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from gpubuild.base.files import write_atomically
from gpubuild.guest.protocol import events
from gpubuild.lanes.judging.passes import Pass
from gpubuild.lanes.judging.records import FAILING


def complete_last_failed(passes: Sequence[Pass]) -> None:
    for one in passes:
        folders = [each.cache_folder for each in one.all_of(events.Collected) if each.cache_folder]
        failed = [result.id for result in one.results if result.outcome in FAILING]
        if one.lost_a_process and folders and failed:
            file = Path(folders[0], "v", "cache", "lastfailed")
            with suppress(OSError, ValueError):  # pytest does without its cache too.
                known = json.loads(file.read_bytes()) if file.exists() else {}
                write_atomically(file, json.dumps(dict(known) | dict.fromkeys(failed, True)))
