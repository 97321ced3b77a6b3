"""`onert-backend backends`."""

import json

from onert_backend.backend.catalog import list_backends
from onert_backend.cli.arguments import JsonFlag
from onert_backend.cli.output import say, say_facts
from onert_backend.fitting.verdict import Fact


def backends(as_json: JsonFlag = False) -> None:
    """List the installed backends, and say which can run here."""
    statuses = list_backends()
    if as_json:
        say(json.dumps([status._asdict() for status in statuses]))
    else:
        say_facts(
            Fact(f"{name} ", "available" if available else f"unavailable. {reason}")
            for name, available, reason in statuses
        )
