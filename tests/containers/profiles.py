# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""Stand-ins for the default profiles of Docker and Podman, with their lists of calls."""
import errno
import json
import re
from pathlib import Path

TOP = Path(__file__).resolve().parents[2]
TEXT = Path(__file__).with_name("default_calls.txt").read_text()
CALLS = {title: names.split() for title, names in re.findall(r"^\[(.*)\]\n([^[]*)", TEXT, re.M)}


def shipped(name):
    return json.loads((TOP / "containers" / name).read_text())["syscalls"]


def allow(*names):
    return {"names": list(names), "action": "SCMP_ACT_ALLOW"}


def deny(error, *names):
    return {"names": list(names), "action": "SCMP_ACT_ERRNO", "errnoRet": error}


def docker():
    return {"defaultAction": "SCMP_ACT_ERRNO", "defaultErrnoRet": errno.EPERM,
            "syscalls": [allow(*CALLS["both allow"], *CALLS["docker allows"]),
                         deny(errno.ENOSYS, "clone3")]}


def podman():
    return {"defaultAction": "SCMP_ACT_ERRNO", "defaultErrnoRet": errno.ENOSYS,
            "syscalls": [deny(errno.EPERM, *CALLS["podman denies by name"]),
                         allow(*CALLS["both allow"], *CALLS["podman allows"])]}


def old_docker():
    """One from before close_range."""
    profile = docker()
    profile["syscalls"][0]["names"].remove("close_range")
    return profile
