"""Find the processes that a test's command started, however they have detached themselves."""

import contextlib

import psutil

from support.project import wait_until


def left_behind(project):
    found = []
    for process in psutil.process_iter():
        with contextlib.suppress(psutil.Error):
            if process.status() != psutil.STATUS_ZOMBIE and process.cwd() == str(project.root):
                found.append(process)
    return found


def wait_until_none_left(project):
    wait_until(lambda: not left_behind(project), 20)
