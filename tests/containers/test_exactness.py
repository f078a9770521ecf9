# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""vext seccomp allows exactly its own rules more than the profile did, or refuses the profile."""
import itertools
import json
import os
import random
import subprocess
import unittest

from confined import Confined
from harness import HANG, VEXT
from judge import Filter
from profiles import allow, deny, docker, podman, shipped
from under_profile import ACTIONS, ARCHITECTURE, OPERATORS

CALLS = ["userfaultfd", "close_range", "bpf", "read"]
VALUES = [0, 1, 2, 7, 8, 15, 16, 1 << 32, 1 << 32 | 7]
CAPABILITIES = ["CAP_BPF", "CAP_SYS_ADMIN"]
CONTAINERS = [set(), {"CAP_BPF"}, {"CAP_SYS_ADMIN"}, set(CAPABILITIES)]
ALLOWING = {ACTIONS["SCMP_ACT_ALLOW"], ACTIONS["SCMP_ACT_LOG"]}
TRACED = ACTIONS["SCMP_ACT_TRACE"]


def is_ours(call, first, bpf):
    """What the manual says that the rules allow."""
    return {"userfaultfd": first & 1, "close_range": True, "bpf": bpf and first in (7, 15),
            "read": False}[call]


def fate(action):
    return "allowed" if action in ALLOWING else "up to a tracer" if action == TRACED else "denied"


def random_rule(chance):
    if chance.random() < 0.1:
        return chance.choice(shipped("seccomp.json") + shipped("seccomp-bpf.json"))
    names = chance.sample(CALLS, chance.randint(1, 2))
    rule = {"names": names, "action": chance.choice([*ACTIONS, *["SCMP_ACT_ALLOW"] * 3])}
    if chance.random() < 0.1:
        rule.update(name=names[0], names=[])
    if chance.random() < 0.3:
        rule["args"] = [{"index": index, "op": "SCMP_CMP_" + chance.choice(OPERATORS),
                         "value": chance.choice(VALUES), "valueTwo": chance.choice(VALUES)}
                        for index in chance.choice([[0], [0], [1], [0, 1]])]
    for key in "includes", "excludes":
        if chance.random() < 0.3:
            rule[key] = {"caps": chance.sample(CAPABILITIES, chance.randint(1, 2))}
        elif chance.random() < 0.1:
            rule[key] = {"arches": [chance.choice([ARCHITECTURE, "s390"])]}
    return rule


def random_profile(chance):
    return {"defaultAction": chance.choice([*ACTIONS, *["SCMP_ACT_ERRNO"] * 20]),
            "defaultErrnoRet": chance.choice([1, 38]),
            "syscalls": [random_rule(chance) for _ in range(chance.randint(1, 5))]}


def with_rules(*rules):
    return {"defaultAction": "SCMP_ACT_ERRNO", "defaultErrnoRet": 38, "syscalls": list(rules)}


class Exactness(Confined):
    def assert_exact(self, profile, merged, bpf):
        story = f"\n{json.dumps(profile)}\nbecame\n{json.dumps(merged)}"
        for capabilities in CONTAINERS:
            try:
                before = Filter(profile, capabilities)
            except FileExistsError:  # its rules conflict, so such a container never started
                continue
            after = Filter(merged, capabilities)
            for call, first, second in itertools.product(CALLS, VALUES, [0, 1, 8]):
                old, new = before.action(call, first, second), after.action(call, first, second)
                where = f"{call}({first}, {second}) with {capabilities}{story}"
                if call == "read" or call == "bpf" and not bpf:
                    self.assertEqual(new, old, where)
                else:
                    self.assertEqual(fate(new), "allowed" if is_ours(call, first, bpf)
                                     else fate(old), where)

    def test_random_profiles(self):
        chance = random.Random(int(os.environ.get("VEXT_TEST_SEED", 1)))
        count, refused = int(os.environ.get("VEXT_TEST_OPERATIONS", 500)), 0
        for _ in range(count):
            profile, bpf = random_profile(chance), chance.random() < 0.5
            result = subprocess.run([VEXT, "seccomp", "-", *["--bpf"] * bpf], timeout=HANG,
                                    input=json.dumps(profile), text=True, capture_output=True)
            if result.returncode == 0:
                self.assert_exact(profile, json.loads(result.stdout), bpf)
            else:
                self.assertEqual((result.returncode, result.stdout), (1, ""))
                self.assertIn("by hand", result.stderr)
                refused += 1
        self.assertLess(refused, count / 2)

    def test_it_refuses_to_uncover_a_rule_that_a_denial_hides(self):
        privileged = {**allow("bpf"), "includes": {"caps": ["CAP_BPF"]}}
        for call, hidden in ("userfaultfd", allow("write", "userfaultfd")), ("bpf", privileged):
            profile = with_rules(deny(1, call), hidden)
            self.assertEqual(fate(Filter(profile, {"CAP_BPF"}).action(call, 0, 0)), "denied")
            self.assertRegex(self.vext("seccomp", "--bpf", self.saved(profile), status=1),
                             rf"\Avext: .* both allows and denies {call}\b.*by hand\n\Z")

    def test_it_takes_the_runtimes_profiles_with_their_rules_for_capabilities(self):
        for profile in docker(), podman():
            for capability in CAPABILITIES:
                profile["syscalls"].append({**allow("bpf"), "includes": {"caps": [capability]}})
            for rule in profile["syscalls"]:
                if rule["action"] == "SCMP_ACT_ERRNO" and "bpf" in rule["names"]:
                    rule["names"].remove("bpf")
            profile["syscalls"].append({**deny(1, "bpf"), "excludes": {"caps": CAPABILITIES}})
            self.assert_exact(profile, self.merged(profile, "--bpf"), True)

    def test_it_knows_its_rules_as_a_runtime_prints_them(self):
        """They come back with no comment, and with their keys in another order."""
        rules = [{"names": rule["names"], "action": rule["action"],
                  "args": [dict(sorted(each.items())) for each in rule.get("args", [])]}
                 for rule in shipped("seccomp.json") + shipped("seccomp-bpf.json")]
        self.assertEqual(self.merged(with_rules(*rules), "--bpf"), with_rules(*rules))


if __name__ == "__main__":
    unittest.main()
