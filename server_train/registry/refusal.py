"""A request that the registry turns down."""

from http import HTTPStatus

from protocol.errors import UcwwError


class Refusal(UcwwError):
    def __init__(self, status: HTTPStatus, message: str) -> None:
        super().__init__(message)
        self.status = status
