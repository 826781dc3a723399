import numpy as np
import pytest
from scipy import ndimage

from duhem.base.errors import InputError
from duhem.meshes.generators.fibres import parallel_fibres


@pytest.mark.parametrize(("fibres", "fraction"), [(1, 0.5), (8, 0.6), (30, 0.6), (5, 0.1)])
def test_fibres_hit_the_fraction_and_do_not_touch(fibres, fraction):
    phases = parallel_fibres(200, fibres, fraction, 0, "case")
    assert phases.shape == (200, 200, 1)
    assert phases.mean() == pytest.approx(fraction, abs=0.5 / 200**2)
    # In three by three copies, the fibres that reach the middle one are whole.
    labels = ndimage.label(np.tile(phases[..., 0], (3, 3)))[0]
    areas = np.bincount(labels.ravel())[np.unique(labels[200:400, 200:400])[1:]]
    assert areas == pytest.approx(fraction * 200**2 / fibres, rel=0.03)


def test_the_seed_sets_the_centres_at_any_size():
    coarse, fine, other = (
        parallel_fibres(n, 6, 0.4, s, "case") for n, s in [(30, 1), (90, 1), (30, 2)]
    )
    assert (coarse == fine[1::3, 1::3]).mean() > 0.97
    assert (coarse == other).mean() < 0.8


@pytest.mark.parametrize(
    ("edge", "fibres", "fraction", "message"),
    [(50, 4, 0.85, "do not fit a fraction of 0.85"), (8, 20, 0.3, "at least 22 voxels")],
)
def test_a_cell_that_cannot_be_made_is_refused(edge, fibres, fraction, message):
    with pytest.raises(InputError, match=f"case: .*{message}"):
        parallel_fibres(edge, fibres, fraction, 0, "case")
