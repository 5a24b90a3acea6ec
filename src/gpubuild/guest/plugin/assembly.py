"""Puts together the plugins that a pytest needs when one of gpubuild's sessions starts it."""

import os
from collections.abc import Mapping
from pathlib import Path

import pytest

from gpubuild.guest.plugin.files import FileSelector
from gpubuild.guest.plugin.isolation import Isolator
from gpubuild.guest.plugin.last_failed import LastFailedKeeper
from gpubuild.guest.plugin.recording.activity import ActivityWatcher
from gpubuild.guest.plugin.recording.ending import Ending
from gpubuild.guest.plugin.recording.evidence import Evidence
from gpubuild.guest.plugin.recording.forking import ForkExplainer
from gpubuild.guest.plugin.recording.health import HealthChecker
from gpubuild.guest.plugin.recording.recorder import Recorder
from gpubuild.guest.plugin.recording.stream import STREAM, EventStream
from gpubuild.guest.plugin.recording.suite_limits import SuiteLimits
from gpubuild.guest.plugin.scheduling.pulling import Puller
from gpubuild.guest.plugin.scheduling.scheduler import Scheduler
from gpubuild.guest.plugin.scheduling.starting import Starter
from gpubuild.guest.plugin.scheduling.workers import WORKER_DEVICE, Workforce, default_to_auto
from gpubuild.guest.plugin.selection import LaneSelector
from gpubuild.guest.protocol import events
from gpubuild.guest.protocol.lane_names import SUITE
from gpubuild.guest.protocol.orders import Orders


def join_session(
    config: pytest.Config,
    parser: pytest.Parser,
    orders: Orders,
    folder: Path,
    environ: Mapping[str, str],
) -> Recorder:
    options, register = config.known_args_namespace, config.pluginmanager.register
    stream = config.stash[STREAM] = EventStream(folder)
    config.add_cleanup(stream.close)
    device = os.environ.pop(WORKER_DEVICE, None)
    worker = events.MAIN if device is None else os.environ["PYTEST_XDIST_WORKER"]
    register(Evidence(stream, worker, device or orders.device))
    register(recorder := Recorder(stream, config))
    register(Ending(stream))
    register(LaneSelector(stream, orders, parser, getattr(options, "dist", "no")))
    register(FileSelector(orders, parser))
    if orders.gpus != "none":
        register(ActivityWatcher(stream, orders.gpus))
        register(ForkExplainer())
    if orders.replaces_broken:
        register(HealthChecker(stream))
    if orders.lane != SUITE or orders.only_test or orders.shard:
        options.no_cov = True  # pytest-cov would replace the suite's figures with a part's.
    default_to_auto(config)
    if worker == events.MAIN:
        register(isolator := Isolator(environ, Path(orders.caches)))
        register(LastFailedKeeper(folder.parents[1]))
        if orders.queue:
            register(Puller(stream, orders))
        register(Scheduler(stream, orders, config))
        register(Starter(stream))
        register(SuiteLimits(stream))
        register(workforce := Workforce(stream, orders, config))
        if orders.shard or workforce.is_the_only_worker:
            os.environ.update(isolator.variables_for_one_worker())
            os.environ.update(dict.fromkeys(orders.thread_variables, str(orders.cpus)))
    return recorder
