"""`verify replay`: the installed copy of a packet's script, and then perhaps the prover."""

import functools
from pathlib import Path

from verify import progress
from verify.cli.reply import STATUS, Reply, json_reply
from verify.errors import InputError, within
from verify.replay.command import replay
from verify.replay.log import Unreadable


@progress.shown()
def answer(folder: Path, full: bool, json: bool) -> Reply:
    try:
        with within(folder):
            found = replay(folder, functools.partial(progress.track, label="Replaying"))
    except Unreadable as error:
        raise InputError(str(error)) from None
    if full and not found.is_damaged:
        from verify.evidence.packets.full import replay_fully
        from verify.evidence.packets.manifest import Stored

        replay_fully(Stored(folder, found.packet), found.entries)
    status = STATUS[found.verdict]
    if json:
        about = {"verdict": found.verdict, "damaged": found.is_damaged}
        files = {"faults": found.files.faults, "left": found.files.left}
        return json_reply(about | files | {"certificates": found.entries}, status)
    return Reply([found.headline(), "", *found.details()], status)
