"""A trained model's answer to its data, and its errors by path and by file."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from duhem.base.arrays import Indices
from duhem.material.contract import Material
from duhem.material.data.dataset import Dataset
from duhem.material.driving.replay import Response, replay, response_errors
from duhem.material.pooling import Files


@dataclass(frozen=True)
class Scored:
    """The training paths, or the held-out ones."""

    data: Dataset
    """The label of a path is its position among all those of `files`."""
    response: Response
    files: Files
    kind: str
    """"fit" or "held-out"."""

    @classmethod
    def of(cls, material: Material, data: Dataset, files: Files, kind: str) -> "Scored":
        return cls(data, replay(material, data), files, kind)

    @cached_property
    def origins(self) -> list[tuple[int, str]]:
        """For each path, the position of its file, and its label there."""
        labels = [
            (number, str(label))
            for number, (_, item) in enumerate(self.files)
            for label in (
                item.path[[r[0] for r in item.paths]] if isinstance(item, Dataset) else [""]
            )
        ]
        return [labels[self.data.path[rows[0]]] for rows in self.data.paths]

    def errors(self, paths: Indices | list[int] | None = None) -> dict[str, float]:
        if paths is None:
            return response_errors(self.data, self.response)
        rows = np.concatenate([self.data.paths[i] for i in paths])
        return response_errors(self.data.select(paths), self.response.rows(rows))

    @cached_property
    def by_path(self) -> list[dict[str, Any]]:
        return [
            {"file": self._name(file), "path": label, "error_kind": self.kind, **self.errors([i])}
            | {"out_of_range": float(np.mean(~self.response.in_range[rows]))}
            for i, (rows, (file, label)) in enumerate(
                zip(self.data.paths, self.origins, strict=True)
            )
        ]

    @cached_property
    def paths_of_files(self) -> dict[int, Indices]:
        files = np.array([file for file, _ in self.origins])
        return {int(file): np.flatnonzero(files == file) for file in np.unique(files)}

    def by_file(self) -> list[dict[str, Any]]:
        return [
            {"file": self._name(file), "paths": len(paths), "error_kind": self.kind}
            | self.errors(paths)
            for file, paths in self.paths_of_files.items()
        ]

    def _name(self, file: int) -> str:
        return Path(self.files[file][0]).name
