"""The command line: whatever happens ends in one message and a documented exit status."""

import contextlib
import gc
import os
import sys
from collections.abc import Sequence

import typer

from verify.cli.commands import app
from verify.cli.reply import Reply, json_reply
from verify.errors import InputError, VerifyError, explained
from verify.text import printable

_INTERRUPTED = 130


def main() -> None:
    # The libraries make many objects and little garbage. Searching it costs half a second.
    gc.set_threshold(500_000)
    status = run(sys.argv[1:])
    gc.freeze()
    sys.exit(status)


def run(arguments: Sequence[str]) -> int:
    """Run a command, print its reply and return its exit status."""
    reply = _reply(arguments)
    stream = sys.stderr if reply.is_error else sys.stdout
    text = "".join(f"{printable(line)}\n" for line in reply.lines)
    try:
        stream.write(text.encode(stream.encoding, "backslashreplace").decode(stream.encoding))
        stream.flush()
    except OSError as error:
        # Python flushes again at exit, where a failure would replace the status.
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
        if not isinstance(error, BrokenPipeError):  # A reader such as `head` may stop early.
            with contextlib.suppress(OSError):
                print(f"error: standard output: {error.strerror}", file=sys.stderr)
            return VerifyError.exit_code
    return reply.status


def _reply(arguments: Sequence[str]) -> Reply:
    try:
        if "gate" in arguments and "--help" not in arguments:
            from verify.cli.gate import withdraw_reports

            withdraw_reports(arguments)
        command = typer.main.get_command(app)
        reply = command.main(list(arguments) or ["--help"], "verify", standalone_mode=False)
        return reply if isinstance(reply, Reply) else Reply([], reply or 0)
    except (KeyboardInterrupt, typer.Abort):
        return Reply([], _INTERRUPTED)
    except typer.TyperException as error:
        failure: VerifyError = InputError(error.format_message().replace("Value error, ", ""))
    except Exception as error:
        failure = explained(error)
    if "--json" in arguments:
        return json_reply({"error": str(failure)}, failure.exit_code)
    return Reply([f"error: {failure}"], failure.exit_code, is_error=True)
