"""Runs the filter in a small interpreter, which is how the other architecture gets tested."""

import errno
import struct
import unittest

from bench.sandbox.launcher import linux, seccomp

ALLOW = "allow"
ARCHITECTURES = {"x86_64": 0xC000003E, "aarch64": 0xC00000B7}


def decide(program, architecture, number, *args):
    call = struct.pack("<IIQ6Q", number, architecture, 0, *args, *[0] * (6 - len(args)))
    code, at, value = list(struct.iter_unpack("HBBI", program)), 0, 0
    while True:
        operation, yes, no, operand = code[at]
        at += 1
        if operation == 0x06:
            return ALLOW if operand == 0x7FFF0000 else operand & 0xFFFF
        if operation == 0x20:
            value = int.from_bytes(call[operand : operand + 4], "little")
        else:
            at += yes if {0x15: value == operand, 0x35: value >= operand, 0x45: value & operand}[operation] else no


class FilterTest(unittest.TestCase):
    def test_both_architectures_decide_alike(self):
        cases = [
            ("unshare", (), errno.EPERM),
            ("keyctl", (), errno.EPERM),
            ("clone", (0x10000000 | 17,), errno.EPERM),
            ("clone", (0x3D0F00,), ALLOW),
            ("clone3", (), errno.ENOSYS),
            ("ioctl", (0, 0x5412), errno.EPERM),
            ("ioctl", (0, 0x5412 | 1 << 32), errno.EPERM),
            ("ioctl", (0, 0x5401), ALLOW),
            ("socket", (2,), ALLOW),
            ("socket", (40,), errno.EAFNOSUPPORT),
            ("memfd_create", (), ALLOW),
            ("memfd_secret", (), errno.ENOSYS),
            ("fchownat", (), ALLOW),
        ]
        for machine, architecture in ARCHITECTURES.items():
            program = seccomp.assemble(seccomp.rules(counted=False, imitate_root=False), machine)
            for name, args, expected in cases:
                with self.subTest(machine=machine, name=name, args=args):
                    self.assertEqual(decide(program, architecture, linux.number(name, machine), *args), expected)

    def test_calls_of_another_abi_are_refused(self):
        program = seccomp.assemble([], "x86_64")
        self.assertEqual(decide(program, 0x40000003, 1), errno.ENOSYS)
        self.assertEqual(decide(program, ARCHITECTURES["x86_64"], 0x40000001), errno.ENOSYS)
        self.assertEqual(decide(program, ARCHITECTURES["x86_64"], 1), ALLOW)
