"""The two ways in which a job ends badly."""


class InputError(ValueError):
    """The user's input is at fault. The message names the file, place, cause and mend."""


class WorkError(RuntimeError):
    """The input was acceptable, but the work itself failed."""
