"""Abaqus decks, as programs write them and as people type them."""

import numpy as np
import pytest
from mesh_support import places
from support import shared_data

from duhem.base.errors import InputError
from duhem.meshes.readers.formats import read_mesh

NODES = """\
1, 0., 0., 0.
2, 1., 0., 0.
3, 1., 1., 0.
4, 0., 1., 0.
5, 0., 0., 1.
6, 1., 0., 1.
7, 1., 1., 1.
8, 0., 1., 1.
21, 0., 0., 2.
22, 1., 0., 2.
23, 1., 1., 2.
24, 0., 1., 2.
"""
DECK = f"""\
*Heading
Two bricks, 20 °C
** PARTS
*Part, name=Bar
*Node
{NODES}*Element, type=C3D8R
1, 1, 2, 3, 4, 5, 6, 7, 8
*Element, type=C3D8H,
 elset="Upper half"
7, 5, 6, 7, 8,
  21, 22, 23, 24
*Element, type=SPRINGA, elset=Springs
9, 1, 21
*Nset, nset=Set-1, generate
1, 24, 1
*Elset, elset=Set-1
1, "Upper half",
*Solid Section, elset=Set-1, material=Steel
,
*End Part
*Part, name=Punch
*End Part
*Assembly, name=Assembly
*Instance, name=Bar-1, part=Bar
10., 0., 0.
10., 0., 0., 10., 0., 1., 90.
*End Instance
*Instance, name=Punch-1, part=Punch
*Node
1, 0., 0., 5.
*Nset, nset=Ref, internal
1,
*End Instance
*Node
1, 7., 7., 7.
*Nset, nset=Set-1, instance=Bar-1, generate
1, 4
*Elset, elset=Set-1, instance=Bar-1
1,
*Nset, nset=Ends
Set-1, Bar-1.21, 1, Punch-1.Ref
*Nset, nset=Upper, instance=Bar-1, elset="Upper half"
*Elset, elset=_Top_S2, internal, instance=Bar-1
7,
*Surface, type=ELEMENT, name=Top
_Top_S2, S2
*Surface, name=Skin
Bar-1.7
*Surface, type=NODE, name=Feet
Set-1, 1.
*End Assembly
*Material, name=Steel
*Elastic
2.1e5, 0.3
*Step, name=Pull, nlgeom=YES
*Node Output
U,
*End Step
"""


def read_text(folder, text):
    (folder / "m.inp").write_text(text)
    return read_mesh(folder / "m.inp")


def test_a_deck_of_parts_and_instances(tmp_path):
    file = read_text(tmp_path, DECK)
    assert (file.cell_type, file.cells.shape) == ("hexahedron", (2, 8))
    np.testing.assert_allclose(
        file.points[[0, 1, 10]], [[10, 0, 0], [10, 1, 0], [9, 1, 2]], 0, 1e-12
    )
    groups = places(file)
    counts = {
        ("Set-1", 3): 2, ("Bar-1.Set-1", 3): 2, ("Upper half", 3): 1, ("Set-1", 0): 4,
        ("Bar-1.Set-1", 0): 12, ("Ends", 0): 5, ("Upper", 0): 8, ("Top", 2): 1, ("Skin", 2): 5,
        ("Feet", 0): 4,
    }  # fmt: skip
    assert {key: len(groups[key]) for key in counts} == counts
    assert (groups["Top", 2][..., 2] == 2).all()
    assert (groups["Set-1", 0][..., 2] == 0).all()
    assert groups["Skin", 2][..., 2].mean(axis=1).min() == 1.5


@pytest.mark.parametrize(
    "save",
    [
        lambda text: text.upper().replace("\n", "\r\n").encode("latin-1"),
        lambda text: text.lower().replace(", ", " ,\t").encode("utf-8-sig"),
        lambda text: text.replace("\n", "\n\n** note\n").replace("1., 1.,", "1.D0,.1e1,").encode(),
        lambda text: (
            text.replace("\n1, 0., 0., 0.\n", "\n1,,\n").replace("*Node\n", "*Node,\n").encode()
        ),
    ],
)
def test_a_deck_saved_another_way_is_the_same_mesh(tmp_path, save):
    clean = read_text(tmp_path, DECK)
    (tmp_path / "M.INP").write_bytes(save(DECK))
    other = read_mesh(tmp_path / "M.INP")
    np.testing.assert_array_equal(other.points[other.cells], clean.points[clean.cells])
    listed = [[(g.name.upper(), g.vertices.tolist()) for g in f.groups] for f in (clean, other)]
    assert listed[0] == listed[1]


@pytest.mark.parametrize(
    "card", ["*Node\n*Include, input=sub\\nodes.inp", "*Node, input=sub/nodes.inp"]
)
def test_nodes_from_another_file_in_a_local_system(tmp_path, card):
    (tmp_path / "sub").mkdir()
    (tmp_path / "sub/nodes.inp").write_text(NODES)
    system = "*System\n5, 0, 0, 5, 2, 0\n5, 0, 3\n"
    file = read_text(tmp_path, f"{system}{card}\n*Element, type=C3D4\n1, 1, 2, 4, 5\n")
    np.testing.assert_allclose(
        file.points - [5, 0, 0], [[0, 0, 0], [0, 1, 0], [0, 0, 1], [1, 0, 0]]
    )


@pytest.mark.parametrize(
    ("kind", "nodes", "centres"),
    [
        ("CPE3", "1, 2, 4", [(1.5, 0, 0), (1.5, 1.5, 0), (0, 1.5, 0)]),
        ("CAX4R", "1, 2, 3, 4", [(1.5, 0, 0), (3, 1.5, 0), (1.5, 3, 0), (0, 1.5, 0)]),
        ("C3D4", "1, 2, 4, 5", [(1, 1, 0), (1, 0, 1), (1, 1, 1), (0, 1, 1)]),
        ("C3D8I", "1, 2, 3, 4, 5, 6, 7, 8",
         1.5 * np.array([(1, 1, 0), (1, 1, 2), (1, 0, 1), (2, 1, 1), (1, 2, 1), (0, 1, 1)])),
    ],
)  # fmt: skip
def test_faces_are_numbered_as_in_abaqus(tmp_path, kind, nodes, centres):
    surfaces = "".join(f"*Surface, name=S{n + 1}\n1, S{n + 1}\n" for n in range(len(centres)))
    file = read_text(tmp_path, f"*Node\n{NODES}*Element, type={kind}\n1, {nodes}\n{surfaces}")
    np.testing.assert_allclose(
        [3 * face[0].mean(axis=0) for face in places(file).values()], centres
    )


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("2, 1., 0., 0.", "2, 1., O., 0.", r"m.inp, line 7: '2, 1., O., 0.' must be numbers"),
        ("2, 1., 0., 0.", "2 1. 0. 0.", "line 7: .* must be a node's number and its coordinates"),
        ("2, 1., 0., 0.", "2, 1., nan, 0.", "Make it finite"),
        ("2, 1., 0., 0.", "1, 1., 0., 0.", "node 1 is defined twice"),
        ("21, 22, 23, 24", "21, 22, 23", "line 20: .* not the 8 nodes of a C3D8H"),
        ("21, 22, 23, 24", "21, 22, 23, 25", "element 7 uses node 25, which is not defined"),
        ("C3D8R", "COH3D8", "type COH3D8 are not supported"),
        ("Element, type=C3D8R", "Element", "has no TYPE="),
        ("part=Bar", "part=Baz", "no part 'Baz'"),
        ("instance=Bar-1, generate", "instance=Bar-9", "no instance 'Bar-9'"),
        ("_Top_S2, S2", "_Top_S3, S2", "'_Top_S3' is no number and no .ELSET"),
        ("_Top_S2, S2", "_Top_S2, S7", "no face 'S7'"),
        ("1, 24, 1", "24, 1, 1", "GENERATE needs first, last and step"),
        ("*End Assembly", "*Rigid Body, ref node=1, elset=Set-1", "its cells would deform"),
        ("SPRINGA, elset=Springs\n9, 1, 21", "T3D2, elset=B\n9, 1, 21\n*Solid Section, elset=B",
         "trusses, which would carry no load"),
        ("** PARTS", "*Ngen\n1, 5", "NGEN is not supported"),
        ("** PARTS", "*Include, input=gone.inp", "line 3: there is no file gone.inp"),
        ("** PARTS", "*Include, input=m.inp", "includes itself"),
        ("C3D8R\n1, 1, 2, 3, 4, 5, 6, 7, 8", "U1\n1, 1, 2, 3", "type U1 are not supported"),
        ("SPRINGA", "GK3D2", "type GK3D2 are not supported"),
        ("C3D8R\n1, 1, 2, 3, 4, 5, 6, 7, 8", "COH2D4\n1, 1, 2,\n3, 4", "type COH2D4 are not"),
        ("9, 1, 21", "9, 1, 21\n*Spring, elset=Springs", "line 25: this spring .* joins two"),
        ("SPRINGA, elset=Springs\n9, 1, 21", "S3\n9, 1, 2, 23", "the triangle at .* is no face"),
        ("*Part, name=Punch", "*Part, name=BAR", "a second part is named 'BAR'"),
        ("*Node\n1, 7.", "*Node, scale=2\n1, 7.", "parameter 'scale', which is not read"),
        ("*Node\n1, 7.", "*Node, sys=c\n1, 7.", "not Cartesian"),
        ("Set-1, generate", "Set-1, in", "IN could be INPUT or INSTANCE or INTERNAL"),
        ("Set-1, generate", "Set-1, ns=Other", "NSET is given twice"),
        ("*Elset, elset=Set-1\n", "*El, elset=Set-1\n", "EL could be ELCOPY or ELEMENT or"),
        ("** PARTS", "*Imperf, file=modes", r"\*IMPERF is not supported"),
        ("*End Assembly", "*Rigid B, els=Set-1", "its cells would deform"),
        ("*Solid Section", "*Element, type=C3D8\n2, 1, 2, 3, 4, 5, 6, 7, 8\n*Elset, elset=Set-1\n"
         "2\n*Solid Section", "elements 1 and 2 have the same nodes"),
        (DECK, "*Heading\n", "it has no cells"),
        (DECK, DECK.replace("\n", "\0\n"), "not UTF-8 text"),
    ],
    ids=lambda text: text[:16].replace("\0", ""),
)  # fmt: skip
def test_a_mistake_in_a_deck(tmp_path, old, new, message):
    with pytest.raises(InputError, match=message):
        read_text(tmp_path, DECK.replace(old, new))


@pytest.mark.parametrize("generate", ["GEN", "g", "\n gen", "Gene rate"])
def test_abbreviations_mean_the_whole_words(tmp_path, generate):
    section = "*Orientation, name=O\n0, 1, 0, 0, 0, 1\n*Solid Section, orientation=O,"
    text = DECK.replace("*Solid Section,", section)
    whole = read_text(tmp_path, text)
    for word, short in {
        "generate": generate, "*Element": "*Elem", "*Solid Section": "*solid sec", "type=": "ty=",
        "orientation=": "orient=", "*Orientation": "*Orient", "instance=": "inst=", "=NODE": "=N",
        "elset=": "els=", "=ELEMENT": "=EL", "*Surface": "*Surf", "*End Part": "*End P",
        "*Node\n": "*Nodes\n", "*Instance": "*Inst",
    }.items():  # fmt: skip
        text = text.replace(word, short)
    short = read_text(tmp_path, text)
    np.testing.assert_equal(places(short), places(whole))
    np.testing.assert_equal(short.fields, whole.fields)
    assert (short.skipped, list(whole.fields)) == (whole.skipped, ["*ORIENTATION"])


@pytest.mark.parametrize(
    "element",
    [
        "1, 1, 2, 3, 4, 5, 6, 7, 8, 0, 0",
        "1, 1, 2, 3, 4, 5, 6, 7, 8, 21,",
        "1, 1, 2, 3,\n4, 5, 6, 7, 8",
    ],
)
def test_spare_entries_a_bare_node_and_blanks_in_names_change_nothing(tmp_path, element):
    nodes = [f"{n}, {x}, {y}, {z}" for n, (x, y, z) in enumerate(np.ndindex(2, 2, 2), 1)]
    order = "".join(f"{n}{nodes[i][1:]}\n" for n, i in enumerate([4, 6, 2, 1, 5, 7, 3], 2))
    text = f"*Node\n1\n{order}*Element, type=C3D8, elset=my brick\n{element}\n"
    file = read_text(tmp_path, text + "*Elset, elset=B\nMyBrick\n")
    assert file.points[file.cells[0, [0, 6]]].tolist() == [[0, 0, 0], [1, 1, 1]]
    assert [(group.name, len(group.vertices)) for group in file.groups] == [
        ("my brick", 1),
        ("B", 1),
    ]


def test_a_bar_that_is_embedded_in_the_cells_is_refused(tmp_path):
    bar = "*Node\n1, 0, 0, 0\n2, 0, 0, 1\n*Element, type=T3D2, elset=R\n1, 1, 2\n"
    text = DECK.replace("*Part, name=Punch\n", f"*Part, name=Punch\n{bar}*Solid Section, elset=R\n")
    assert len(read_text(tmp_path, text).cells) == 2
    with pytest.raises(InputError, match=r"trusses, which the \*EMBEDDEDELEMENT .* may bond"):
        read_text(tmp_path, text + "*Embedded Element, host elset=Set-1\nPunch-1.R\n")


@pytest.mark.parametrize(
    ("element", "left", "right", "expected"),
    [
        ("CPE4", "2.5,", "2.50", 2.5),
        ("CPE4", ",", "", None),
        ("CPE4", "1.", None, 1.0),
        ("CAX4", "2.", "3.", None),
        ("CPE4", "2.", "3.", "line 18: this section is 2 thick, but element 2 is 3"),
        ("CPE4", ",", "3.", "is 3 thick, but element 1 is 1"),
        ("CPE4", "2.", None, "is 2 thick, but element 2 is 1"),
        ("CPE4", "-2.", "-2.", "Make it positive"),
    ],
)
def test_a_plane_deck_has_one_thickness(tmp_path, element, left, right, expected):
    text = f"*Node\n{NODES}"
    for name, nodes in ("L", "1, 1, 2, 3, 4"), ("R", "2, 5, 6, 7, 8"):
        text += f"*Element, type={element}, elset={name}\n{nodes}\n"
    for name, thickness in ("L", left), ("R", right):
        text += f"*Solid Section, elset={name}\n{thickness}\n" * (thickness is not None)
    if isinstance(expected, str):
        with pytest.raises(InputError, match=expected):
            read_text(tmp_path, text)
    else:
        assert read_text(tmp_path, text).thickness == expected


def test_constraints_are_skipped_unless_they_may_hold_the_mesh_together(tmp_path):
    cards = "*Equation\n2\n21, 3, 1., 22, 3, -1.\n*Tie, name=T\nTop, Skin\nFeet, Punch-1.Face\n"
    file = read_text(tmp_path, DECK + cards)
    assert file.skipped == ["*MATERIAL", "*ELASTIC", "*STEP", "*EQUATION", "*TIE"]
    apart = f"*Node\n{NODES}*Element, type=C3D4\n1, 1, 2, 4, 5\n2, 6, 7, 8, 22\n"
    assert read_text(tmp_path, apart).skipped == []
    with pytest.raises(InputError, match=r"line 17: \*EQUATION .* 2 pieces that it may join"):
        read_text(tmp_path, apart + cards)


@pytest.mark.parametrize(
    ("orientation", "x", "y"),
    [
        ("\n1, 1, 1, 0, 5, 1, 0, 0, 1", (1, 1, 0), (-1, 1, 0)),
        ("\n0, 1, 0, 0, 0, 1\n3, 90.", (0, 0, 1), (0, -1, 0)),
        (", system=CYLINDRICAL\n0, 0, 0, 0, 0, -1", (1, 1, 0), (1, -1, 0)),
        ("\nFibres\n1, 0.\n*Distribution, name=Fibres\n, 1,0,0, 0,1,0\n7, 0,0,2, 1,0,0",
         (0, 0, 1), (1, 0, 0)),
        (", sys=cyl, def=coord\n0, 0, 0, 0, 0, -1", (1, 1, 0), (1, -1, 0)),
        (", system=SPHERICAL\n0, 0, 0, 0, 0, 1", [np.nan] * 3, [np.nan] * 3),
    ],
)  # fmt: skip
def test_a_section_s_orientation_turns_with_its_instance(tmp_path, orientation, x, y):
    section = (
        f'*Orientation, name=Ori{orientation}\n*Solid Section, elset="Upper half", orientation=ORI'
    )
    lower, upper = read_text(
        tmp_path, DECK.replace("*End Part", f"{section}\n*End Part", 1)
    ).fields["*ORIENTATION"]
    expected = np.array([x, y]) / np.linalg.norm(x) @ [[0, 1, 0], [-1, 0, 0], [0, 0, 1]]
    np.testing.assert_allclose(upper, expected.ravel(), atol=1e-12)
    assert lower.tolist() == [1, 0, 0, 0, 1, 0]


def test_the_public_beam_has_its_published_counts():
    file = read_mesh(shared_data("meshes/beam.inp"))
    assert (file.cell_type, file.points.shape, len(file.cells)) == ("tetra10", (298, 3), 120)
    counts = {group.name: len(group.vertices) for group in file.groups}
    assert counts == {"Body1": 120, "NALL": 298, "SUPPORT": 9, "LOAD": 9, "TOP": 83}
