"""The keywords and parameters of an Abaqus deck that affect its mesh, and their abbreviations."""

from collections.abc import Collection

PARAMETERS = {
    keyword: names.split()
    for keyword, names in {
        "INCLUDE": "INPUT PASSWORD",
        "PART": "NAME",
        "INSTANCE": "NAME PART",
        "SYSTEM": "",
        "NODE": "INPUT NSET SYSTEM",
        "ELEMENT": "ELSET INPUT TYPE",
        "NSET": "ELSET GENERATE INPUT INSTANCE INTERNAL NSET UNSORTED",
        "ELSET": "ELSET GENERATE INPUT INSTANCE INTERNAL UNSORTED",
        "SURFACE": "COMBINE CROP DEFINITION FILLETRADIUS INTERNAL MAXRATIO NAME NOOFFSET NOTHICK "
        "PROPERTY REGIONTYPE SCALETHICK TRIM TYPE",
        "SOLIDSECTION": "COMPOSITE CONTROLS ELSET LAYUP MATERIAL ORDER ORIENTATION REFNODE "
        "STACKDIRECTION SYMMETRIC",
        "ORIENTATION": "DEFINITION DISPERSION LOCALDIRECTIONS NAME SYSTEM",
        "DISTRIBUTION": "INPUT LOCATION NAME TABLE",
    }.items()
}
"""The cards that are read, each with the parameters that are read or are safe to ignore."""

SWITCHES = ("COMPOSITE", "GENERATE", "INTERNAL", "UNSORTED")
"""Parameters that have no value."""

VALUES = {
    ("NODE", "SYSTEM"): ["RECTANGULAR", "CYLINDRICAL", "SPHERICAL"],
    ("SURFACE", "TYPE"): ["ELEMENT", "NODE"],
    ("ORIENTATION", "SYSTEM"): ["RECTANGULAR", "CYLINDRICAL", "SPHERICAL", "ZRECTANGULAR", "USER"],
    ("ORIENTATION", "DEFINITION"): ["COORDINATES", "NODES", "OFFSETTONODES"],
    ("DISTRIBUTION", "LOCATION"): ["ELEMENT", "FACE", "NODE", "NONE"],
}

GENERATORS = (
    "NGEN", "NFILL", "NCOPY", "NMAP", "ELGEN", "ELCOPY", "IMPORT", "SYMMETRICMODELGENERATION",
)  # fmt: skip
"""These make or move nodes and elements."""
MODIFIERS = ("IMPERFECTION", "NODALTHICKNESS", "REBAR", "REBARLAYER", "MATRIXASSEMBLE")
"""These change the body's shape or stiffness."""
SECTIONS = (
    "SOLIDSECTION", "MEMBRANESECTION", "SHELLSECTION", "SHELLGENERALSECTION", "BEAMSECTION",
    "BEAMGENERALSECTION",
)  # fmt: skip
CONNECTOR_PROPERTIES = ("SPRING", "DASHPOT", "GAP", "JOINT", "CONNECTORSECTION")
"""These give elements of two nodes their stiffness."""
CONSTRAINTS = (
    "TIE", "EQUATION", "MPC", "EMBEDDEDELEMENT", "FASTENER", "COUPLING", "KINEMATICCOUPLING",
    "DISTRIBUTINGCOUPLING", "SHELLTOSOLIDCOUPLING",
)  # fmt: skip
INTERACTIONS = (*CONSTRAINTS, *CONNECTOR_PROPERTIES, "RIGIDBODY", "CONTACT", "CONTACTPAIR")
"""These may hold pieces of a mesh together."""
DELIMITERS = ("ASSEMBLY", "ENDPART", "ENDINSTANCE", "ENDASSEMBLY", "DISTRIBUTIONTABLE")
_NOT_ABBREVIATIONS = ("KINEMATIC", "DISTRIBUTING", "MATRIX", "END")
"""Words that stand for themselves, though a keyword above starts with them."""

KEYWORDS = frozenset(
    (
        *PARAMETERS,
        *GENERATORS,
        *MODIFIERS,
        *SECTIONS,
        *INTERACTIONS,
        *DELIMITERS,
        *_NOT_ABBREVIATIONS,
    )
)


def normalised(word: str) -> str:
    """In capitals and without spaces, since Abaqus ignores both."""
    return "".join(word.split()).upper()


def expansions(start: str, words: Collection[str]) -> list[str]:
    """The words that `start` may abbreviate. Of REBAR and REBARLAYER, only the shorter counts."""
    found = sorted(word for word in words if start and word.startswith(start))
    return [word for word in found if word == found[0] or not word.startswith(found[0])]
