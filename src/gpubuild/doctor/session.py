"""Running the checks, and showing what they found."""

from collections.abc import Sequence

from gpubuild import console
from gpubuild.outcome import Outcome
from gpubuild.situation import Situation


def run_doctor(here: Situation, _: Sequence[str]) -> Outcome:
    torch = here.host.torch
    console.say("host", f"torch {torch.version} ({torch.flavour}) in {here.host.prefix}")
    return Outcome()
