"""Previews or updates a program inline, which needs no Pulumi language host."""

import runpy
import sys

from pulumi import automation

command, path = sys.argv[1:]


def program() -> None:
    runpy.run_path(path)


stack = automation.select_stack(
    "test", work_dir=".", opts=automation.LocalWorkspaceOptions(program=program)
)
if command == "preview":
    stack.preview(diff=True, on_output=print)
else:
    stack.up(diff=True, on_output=print)
