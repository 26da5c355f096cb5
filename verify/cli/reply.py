"""What a command hands back to be printed."""

from typing import NamedTuple

from verify.checking.certificate import as_json

STATUS = {"pass": 0, "fail": 1, "suspect": 3, "undecided": 3}


class Reply(NamedTuple):
    lines: list[str]
    status: int = 0
    is_error: bool = False


def json_reply(value: object, status: int = 0) -> Reply:
    return Reply(as_json(value).splitlines(), status)
