"""Hidden variables: finding them in repeated trajectories, and counting them in stress histories.

docs/reference/hidden-variables.md describes both.
"""

from duhem.material.hidden.trajectories.embedding import Embedding
from duhem.material.hidden.trajectories.generic import Generic, fit_generic
from duhem.material.hidden.trajectories.neighbours import Experiments, Forecast

__all__ = ["Embedding", "Experiments", "Forecast", "Generic", "fit_generic"]
