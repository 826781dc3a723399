"""The two tiers of tests, and a clock that cannot decide any verdict."""

import pytest


def pytest_addoption(parser):
    parser.addoption("--all", action="store_true", help="run the slow tests too")


def pytest_collection_modifyitems(config, items):
    if not config.getoption("--all"):
        config.hook.pytest_deselected(items=[i for i in items if i.get_closest_marker("slow")])
        items[:] = [item for item in items if not item.get_closest_marker("slow")]


@pytest.fixture(scope="session", autouse=True)
def steady_clock():
    """Every stage of a training seems to take one second, however busy the machine is.

    So `iterations` or convergence ends a fit, unless `minutes` is tiny. A test that trains in
    another process gives it `support.UNHURRIED`.
    """
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("duhem.material.training.selection.trials.Bench.since", lambda *_: 1.0)
        yield
