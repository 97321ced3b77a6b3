"""Follow a page of the manual as its reader would: `python -m tests.docs.reader PAGE`.

The blocks run in order, in the current folder.

| block     | is                                                                        |
| --------- | ------------------------------------------------------------------------- |
| `sh`      | a script, which must succeed                                              |
| `console` | commands after `$ `, each with what it prints. `...` stands for any text  |
| `python`  | code. All of a page's shares one namespace                                |
| `text`    | right after code, what that prints                                        |
"""

import contextlib
import doctest
import io
import itertools
import re
import subprocess
import sys
from pathlib import Path

from markdown_it import MarkdownIt

RUN = {"sh", "console", "python"}
NOT_RUN = {"text", "csv", "cpp", "cmake"}  # Pictures in text, data, and the firmware's lines.


def tokens_of(page):
    return MarkdownIt().enable("table").parse(page.read_text(encoding="utf-8"))


def assert_prints(what, shown, printed):
    is_same = doctest.OutputChecker().check_output(
        shown, printed, doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
    )
    assert is_same, f"{what}\nis shown to print\n{shown}\nbut prints\n{printed}"


def run_shell(script):
    return subprocess.run(["bash", "-ec", script], capture_output=True, text=True)


def follow(page):
    namespace = {"__name__": "__main__"}
    for block, following in itertools.pairwise([*tokens_of(page), None]):
        if block.info == "sh":
            done = run_shell(block.content)
            assert done.returncode == 0, f"{block.content}{done.stdout}{done.stderr}"
        elif block.info == "console":
            for entry in re.split(r"^\$ ", block.content, flags=re.MULTILINE)[1:]:
                command, shown = entry.split("\n", 1)
                done = run_shell(command)
                is_refusal = shown.startswith("Error:")
                statuses = (2,) if is_refusal else (0, 1) if shown else (0,)
                assert done.returncode in statuses, f"{command}\n{done.stdout}{done.stderr}"
                assert_prints(command, shown, done.stderr if is_refusal else done.stdout)
        elif block.info == "python":
            source = "\n" * (block.map[0] + 1) + block.content  # Tracebacks give the page's lines.
            with contextlib.redirect_stdout(io.StringIO()) as printed:
                exec(compile(source, page, "exec"), namespace)
            if following and following.info == "text":
                assert_prints(block.content, following.content, printed.getvalue())


if __name__ == "__main__":
    follow(Path(sys.argv[1]))
