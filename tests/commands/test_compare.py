"""`duhem compare`: its splits, its rule, its report, and resuming."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from bs4 import BeautifulSoup
from specimens import HEATED, law_data
from support import duhem_cli

import duhem
from duhem.material.training.ranking import Parts, best_run, recommend

NAME = "<b>metal.csv"


@pytest.fixture(scope="module")
def compared(tmp_path_factory):
    folder = tmp_path_factory.mktemp("compare")
    duhem.write_dataset(law_data("j2", paths=10, steps=20), folder / NAME)
    options = ("--seeds", 1, "--minutes", 1e-6, "--symmetry", "isotropic", "--json")
    done = duhem_cli("compare", NAME, "-o", folder / "out", *options, ranks=2, cwd=folder)
    assert done.returncode == 0, done.stderr
    return folder, json.loads(done.stdout)


def test_the_errors_are_those_of_predict_on_paths_that_were_not_trained_on(compared, tmp_path):
    folder, result = compared
    assert result == json.loads((folder / "out" / "comparison.json").read_text())
    assert result["paths"] == {"training": 8, "validation": 1, "test": 1}
    test = duhem.read_dataset(folder / NAME).select(result["test_paths"])
    duhem.write_dataset(test, tmp_path / "test.h5")
    found = duhem.predict(result["model"], tmp_path / "test.h5", tmp_path / "out.h5")
    stated = result["frameworks"][result["recommended"]]["test"]
    assert stated["deviatoric_error"] == pytest.approx(found["deviatoric_error"])
    assert stated["deviatoric_error"] < 3
    ours, theirs = duhem.read_dataset(tmp_path / "out.h5").dissipation, test.dissipation
    miss = np.linalg.norm(np.cumsum(ours - theirs)) / np.linalg.norm(np.cumsum(theirs))
    assert stated["dissipation_error"] == pytest.approx(100 * miss)
    for run, framework in zip(result["runs"], ("dp", "gsm", "mp", "ism"), strict=True):
        model = duhem.load(run["model"]).description
        assert (model["framework"], model["training_paths"]) == (framework, 8)
        assert model["training_errors"]["error"] == pytest.approx(run["training"]["error"])
        assert model["error"] == pytest.approx(run["validation"]["error"])


def test_the_report_needs_no_other_file_and_keeps_names_as_text(compared):
    page = BeautifulSoup(Path(compared[1]["report"]).read_text("utf-8"), "html.parser")
    assert page.h1.text == f"Frameworks on {NAME}"
    assert f"Use {compared[1]['recommended']}." in page.text
    assert [image["src"][:27] for image in page("img")] == ["data:image/png;base64,iVBOR"] * 4
    assert not page(["script", "link", "b"])


@pytest.mark.slow
def test_more_seeds_train_only_what_is_missing(compared, tmp_path):
    folder, first = compared
    shutil.copytree(folder / "out", tmp_path / "out")
    options = {"frameworks": ["gsm"], "minutes": 1e-6, "symmetry": "isotropic"}
    more = duhem.compare(folder / NAME, tmp_path / "out", seeds=2, **options)
    assert (more["resumed_runs"], len(more["runs"])) == (1, 2)
    assert more["runs"][0]["test"] == first["runs"][1]["test"]
    assert more["test_paths"] == first["test_paths"]


@pytest.mark.slow
@pytest.mark.parametrize("heated", [False, True], ids=["coupled", "heated"])
def test_coupled_points_and_heated_models_are_drawn_too(tmp_path, heated):
    data, options = law_data("j2", paths=6, steps=20), {"symmetry": "general", "states": 4}
    if heated:
        loading = duhem.Loading(paths=6, steps=20, amplitude=0.01, temperatures=(300, 600))
        data, options = duhem.sample(duhem.law("perzyna", **HEATED), loading), {}
    result = duhem.compare(data, tmp_path, seeds=1, frameworks=["gsm"], iterations=5, **options)
    model = duhem.load(result["model"])
    assert model.depends_on_temperature if heated else model.description["shared"] == 2
    page = BeautifulSoup(Path(result["report"]).read_text("utf-8"), "html.parser")
    assert len(page("img")) == 4


def test_no_seed_trains_or_validates_on_a_test_path():
    usable = np.arange(0, 128, 2)
    splits = [Parts.of(usable, 5, seed) for seed in range(5, 15)]
    for parts in splits:
        assert [len(part) for part in vars(parts).values()] == [52, 6, 6]
        assert sorted(np.concatenate(list(vars(parts).values()))) == list(usable)
        assert list(parts.test) == list(splits[0].test)
    assert len({tuple(parts.validation) for parts in splits}) == 10


def runs(failing="", **errors):
    """They have no test results, so a rule that read those would fail."""
    return [
        {"framework": name, "seed": seed}
        | {k: {"error": error, "failed_rows": name == failing} for k in ("validation", "seen")}
        for name, values in errors.items()
        for seed, error in enumerate(values)
    ]


@pytest.mark.parametrize(
    ("rows", "expected"),
    [
        (runs(dp=[2, 2, 2], gsm=[3, 3, 3], mp=[2.5, 2.5, 2.5]), "dp"),
        (runs(dp=[2.8, 2.8, 2.8], gsm=[3, 3, 3]), "gsm"),
        (runs(dp=[0.001, 0.001], gsm=[0.02, 0.02]), "gsm"),
        (runs(dp=[3.1, 3.1, 1], gsm=[3, 3, 3]), "gsm"),
        (runs("dp", dp=[1], gsm=[3], mp=[2]), "mp"),
        (runs("gsm", gsm=[1], mp=[2]), "mp"),
        (runs(dp=[2], mp=[1.99]), "mp"),
    ],
)
def test_gsm_is_recommended_unless_another_is_clearly_better(rows, expected):
    assert recommend(rows)["recommended"] == expected


def test_the_best_seed_is_of_the_framework():
    assert best_run(runs(dp=[1, 1, 1], gsm=[3, 2, 4]), "gsm", "error")["seed"] == 1


@pytest.mark.parametrize(
    ("paths", "options", "cause"),
    [
        (4, {}, "needs 5 or more paths .* has 4"),
        (10, {"seeds": 0}, "compare: seeds = 0"),
        (10, {"frameworks": ["gms"]}, "compare: framework = 'gms'"),
        (10, {"minuts": 1}, "Did you mean 'minutes'"),
    ],
)
def test_bad_input_is_refused_before_anything_is_written(tmp_path, paths, options, cause):
    with pytest.raises(duhem.InputError, match=cause):
        duhem.compare(law_data("j2", 10, 20).select(range(paths)), tmp_path / "out", **options)
    assert not (tmp_path / "out").exists()
