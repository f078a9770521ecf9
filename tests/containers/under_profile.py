#!/usr/bin/python3
# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""under_profile.py PROFILE COMMAND...: runs a command under a container's seccomp profile.

As a container runtime does, it hands the rules to libseccomp in order. The command counts as having
no capability.
"""
import ctypes
import errno
import json
import os
import platform
import sys

SECCOMP = ctypes.CDLL("libseccomp.so.2")
SECCOMP.seccomp_init.restype = ctypes.c_void_p
ACTIONS = {"SCMP_ACT_KILL_PROCESS": 0x80000000, "SCMP_ACT_KILL": 0, "SCMP_ACT_TRAP": 0x30000,
           "SCMP_ACT_ERRNO": 0x50000, "SCMP_ACT_TRACE": 0x7ff00000, "SCMP_ACT_LOG": 0x7ffc0000,
           "SCMP_ACT_ALLOW": 0x7fff0000}
OPERATORS = ["NE", "LT", "LE", "EQ", "GE", "GT", "MASKED_EQ"]
ARCHITECTURE = {"x86_64": "amd64", "aarch64": "arm64"}.get(platform.machine(), platform.machine())


class Comparison(ctypes.Structure):
    _fields_ = [("index", ctypes.c_uint), ("operator", ctypes.c_int),
                ("first", ctypes.c_uint64), ("second", ctypes.c_uint64)]


def action(name, error):
    return ACTIONS[name] | (error or errno.EPERM if name == "SCMP_ACT_ERRNO" else 0)


def applies(rule, capabilities):
    includes, excludes = rule.get("includes") or {}, rule.get("excludes") or {}
    return (capabilities.issuperset(includes.get("caps", []))
            and capabilities.isdisjoint(excludes.get("caps", []))
            and ARCHITECTURE in includes.get("arches", [ARCHITECTURE])
            and ARCHITECTURE not in excludes.get("arches", []))


def check(result):
    if result < 0:
        raise OSError(-result, os.strerror(-result))


def build(profile, capabilities=frozenset()):
    """libseccomp's filter for a container with those capabilities."""
    default = action(profile["defaultAction"], profile.get("defaultErrnoRet"))
    context = ctypes.c_void_p(SECCOMP.seccomp_init(ctypes.c_uint32(default)))
    for rule in (rule for rule in profile["syscalls"] if applies(rule, capabilities)):
        verdict = action(rule["action"], rule.get("errnoRet"))
        tests = [Comparison(arg["index"], OPERATORS.index(arg["op"][len("SCMP_CMP_"):]) + 1,
                            arg["value"], arg.get("valueTwo", 0)) for arg in rule.get("args") or []]
        for name in rule.get("names") or [rule["name"]]:
            # It is negative for a call that this machine or this libseccomp does not have.
            number = SECCOMP.seccomp_syscall_resolve_name(name.encode())
            if number >= 0 and verdict != default:
                check(SECCOMP.seccomp_rule_add_array(context, ctypes.c_uint32(verdict), number,
                                                     len(tests), (Comparison * len(tests))(*tests)))
    return context


if __name__ == "__main__":
    with open(sys.argv[1], encoding="utf-8") as file:
        check(SECCOMP.seccomp_load(build(json.load(file))))
    # A container has no CAP_SYS_ADMIN, with which pagemap would serve.
    ctypes.CDLL(None).prctl(24, ctypes.c_ulong(21))  # PR_CAPBSET_DROP
    os.execv(sys.argv[2], sys.argv[2:])
