"""Keeping a campaign's views up to date."""

from __future__ import annotations

import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from iloop.optimize.campaign import ledger, strategy
from iloop.optimize.campaign.campaign import Campaign
from iloop.report import series
from iloop.system import dependencies, files
from iloop.system.errors import IloopError, Problem


def refresh(campaign: Campaign, *, chart: bool = True) -> None:
    """Rewrite the ledger, strategy and chart, even after `git clean`. This installs nothing."""
    campaign.project.hide_from_git()
    ledger.update(campaign)
    strategy.update(campaign)
    if chart and dependencies.present("chart"):
        with suppress(Exception):  # No picture is worth a loop. `iloop report` names the cause.
            draw(campaign, series.of(campaign))


def draw(campaign: Campaign, history: list[series.Series]) -> bytes:
    """Write the chart, and return it."""
    if not history:
        raise IloopError(Problem.NOTHING_MEASURED)
    with _own_matplotlib_settings():
        from iloop.report import chart
    image = chart.png(campaign.name, history)
    files.write(campaign.paths.chart, image, durable=False)
    return image


@contextmanager
def _own_matplotlib_settings() -> Iterator[None]:
    """Hide MPLBACKEND for a while: a notebook's fails the import, but user commands need it."""
    logging.getLogger("matplotlib").setLevel(logging.ERROR)
    backend = os.environ.pop("MPLBACKEND", None)
    try:
        yield
    finally:
        if backend is not None:
            os.environ["MPLBACKEND"] = backend
