"""What the commands say when they are done."""

from duhem.commands import predict, rve

PLAIN = {"buckled_paths": 0, "skipped_cards": [], "picture": "d.cell.png"}
PLAIN |= dict.fromkeys(("fields", "stiffness", "expansion"))
DRAWN = "The cell is drawn in d.cell.png."


def test_rve_says_how_many_paths_it_resumed_with():
    result = {"output": "d.h5", "paths": 24, "rows": 720, "seconds": 4, "out_of_range_paths": 0}
    result |= PLAIN
    wrote = f"Wrote d.h5: 24 paths, 720 rows, in 4 s.\n{DRAWN}"
    assert rve.describe(result | {"resumed_paths": 0}) == wrote
    assert rve.describe(result | {"resumed_paths": 9}) == f"Resumed with 9 paths done.\n{wrote}"


def test_one_of_a_thing_is_singular():
    result = {"output": "d.h5", "paths": 1, "rows": 1, "seconds": 0, "resumed_paths": 0}
    assert rve.describe(result | PLAIN | {"out_of_range_paths": 1}).splitlines() == [
        "Wrote d.h5: 1 path, 1 row, in 0 s.",
        DRAWN,
        "On 1 path a learned phase left its training range.",
    ]
    outside = {"out_of_range_rows": 1, "out_of_range_causes": {"rate": 1}}
    assert predict.describe(result | outside).splitlines() == [
        "Wrote d.h5: 1 path, 1 row.",
        "1 row is outside the training range.",
        "  100 % at a rate outside the data",
    ]
