"""Errors that a user can act on. The commands print them as one line and exit with 2."""


class UcwwError(Exception):
    """The base of every error that names its cause and the way out."""


class UsageError(UcwwError, ValueError):
    """An argument or a setting is wrong."""


class DataError(UcwwError):
    """An input file cannot be used."""


class StoreError(UcwwError):
    """Something that this product stored (a run, a bundle, a profile) is missing, damaged or too new."""


class TrainingError(UcwwError):
    """Training or export did not give a usable model."""


class UpdateError(UcwwError):
    """A sync failed or was refused. The last good state still ranks."""


class UnknownItemWarning(UserWarning):
    """An id is not in the catalogue, and was skipped."""
