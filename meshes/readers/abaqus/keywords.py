"""The words of an Abaqus deck that bear on its mesh. Any unambiguous start stands for one."""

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
"""The cards that are read, and each parameter that is read or that has no bearing on the mesh."""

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
ALTERATIONS = ("IMPERFECTION", "NODALTHICKNESS", "REBAR", "REBARLAYER", "MATRIXASSEMBLE")
"""These change the body's shape or stiffness."""
SECTIONS = (
    "SOLIDSECTION", "MEMBRANESECTION", "SHELLSECTION", "SHELLGENERALSECTION", "BEAMSECTION",
    "BEAMGENERALSECTION",
)  # fmt: skip
LINKS = ("SPRING", "DASHPOT", "GAP", "JOINT", "CONNECTORSECTION")
"""These give elements of two nodes their stiffness."""
BONDS = (
    "TIE", "EQUATION", "MPC", "EMBEDDEDELEMENT", "FASTENER", "COUPLING", "KINEMATICCOUPLING",
    "DISTRIBUTINGCOUPLING", "SHELLTOSOLIDCOUPLING",
)  # fmt: skip
JOINS = (*BONDS, *LINKS, "RIGIDBODY", "CONTACT", "CONTACTPAIR")
"""These may hold pieces of a mesh together."""
STRUCTURE = ("ASSEMBLY", "ENDPART", "ENDINSTANCE", "ENDASSEMBLY", "DISTRIBUTIONTABLE")
_STARTS_OF_OTHERS = ("KINEMATIC", "DISTRIBUTING", "MATRIX", "END")

KEYWORDS = frozenset(
    (*PARAMETERS, *GENERATORS, *ALTERATIONS, *SECTIONS, *JOINS, *STRUCTURE, *_STARTS_OF_OTHERS)
)


def squashed(word: str) -> str:
    """Neither case nor spaces count."""
    return "".join(word.split()).upper()


def meanings(start: str, words: Collection[str]) -> list[str]:
    """The words that this may be short for. One that only continues another does not count."""
    found = sorted(word for word in words if start and word.startswith(start))
    return [word for word in found if word == found[0] or not word.startswith(found[0])]
