"""Recognizes the CLI's resident worker among a task's processes."""

import contextlib

import psutil


def is_cli_worker(process: psutil.Process) -> bool:
    with contextlib.suppress(psutil.Error):
        return "multica_cli.warm" in process.cmdline()
    return False
