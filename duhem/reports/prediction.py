"""The picture beside a prediction."""

from matplotlib.figure import Figure

from duhem.material.data.dataset import Dataset
from duhem.material.driving.coupon_response import Trial
from duhem.material.driving.replay import Response
from duhem.reports.coupon_picture import MODEL, trial_figure
from duhem.reports.stress_panels import stress_figure


def prediction_figure(
    trials: list[Trial], tables: list[tuple[Dataset, Response]], unit: str
) -> Figure:
    """Each coupon test or, if there are none, the first path of a table."""
    if trials:
        return trial_figure([(trial, trial.errors()) for trial in trials], timed=True)[0]
    data, response = tables[0]
    return stress_figure(data, data.paths[0], [(response.S, MODEL)], unit)
