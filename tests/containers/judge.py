# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""Says what a profile does with a call, by running the program that libseccomp makes of it."""
import operator
import struct
import tempfile

from under_profile import SECCOMP, build, check

# The instructions of classic BPF that libseccomp uses.
LOAD, AND, JUMP, RETURN = 0x20, 0x54, 0x05, 0x06
BRANCHES = {0x15: operator.eq, 0x25: operator.gt, 0x35: operator.ge}


class Filter:
    def __init__(self, profile, capabilities):
        context = build(profile, capabilities)
        with tempfile.TemporaryFile() as file:
            check(SECCOMP.seccomp_export_bpf(context, file.fileno()))
            SECCOMP.seccomp_release(context)
            file.seek(0)
            self.program = list(struct.iter_unpack("HBBI", file.read()))

    def action(self, call, first, second):
        data = struct.pack("iI7Q", SECCOMP.seccomp_syscall_resolve_name(call.encode()),
                           SECCOMP.seccomp_arch_native() & 0xffffffff, 0, first, second, 0, 0, 0, 0)
        place = value = 0
        while True:
            code, if_true, if_false, constant = self.program[place]
            place += 1
            if code == RETURN:
                return constant
            if code == LOAD:
                value, = struct.unpack_from("I", data, constant)
            elif code == AND:
                value &= constant
            elif code == JUMP:
                place += constant
            else:
                place += if_true if BRANCHES[code](value, constant) else if_false
