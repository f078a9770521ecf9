# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""The daemon as its service starts it, and its folder as the manual gives it to a container."""
import os
import re
import shlex
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path
from typing import List

TOP = Path(__file__).resolve().parents[2]
DAEMON = os.environ["DAEMON"]
HANG = 60
UNSHARE = ["unshare", "--user", "--map-root-user", "--mount"]

# The folder "host" stands for /run/verbs-ext on the host, and "container" for the same in a
# container. As with the engines, a volume brings along what is mounted below it, and "ro" applies
# only to its top.
CONTAINER = """
mount -t tmpfs pins host/bpf
touch host/bpf/counters
python=$1 program=$2
shift 2
for volume; do
    below=${volume%%:*}
    mount --rbind "host$below" "container$below"
    case $volume in *:ro) mount -o remount,bind,ro "container$below" ;; esac
done
exec "$python" -c "$program"
"""

CHANGES = """
import errno, os, socket
socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET).connect("container/notices")
for path in "notices", "bpf/counters":
    try:
        os.rename("container/" + path, "container/" + path + ".old")
        os.rename("container/" + path + ".old", "container/" + path)
        print(path)
    except OSError as error:
        assert error.errno == errno.EROFS
"""


class Deployment(unittest.TestCase):
    def setUp(self) -> None:
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.folder = Path(folder.name)

    def start(self, *words: str) -> str:
        """The daemon's first line."""
        daemon = subprocess.Popen([DAEMON, *words], cwd=self.folder, text=True,
                                  stderr=subprocess.PIPE)
        self.addCleanup(daemon.communicate, timeout=HANG)
        self.addCleanup(daemon.terminate)
        return daemon.stderr.readline()

    def start_service(self, socket: str) -> str:
        unit = (TOP / "tools/vext-noticed/vext-noticed.service.in").read_text()
        name, origin = re.search(r"^LoadCredential=(.*):(.*)", unit, re.M).groups()
        (self.folder / name).write_text("0x1")
        (self.folder / name).chmod(0o400)
        line = re.search(r"^ExecStart=\S+(.*)", unit, re.M)[1].replace(origin, "origin")
        line = line.replace("${CREDENTIALS_DIRECTORY}", ".")
        return self.start(*shlex.split(line.replace("$OPTIONS", "--socket " + socket)))

    def test_the_service_checks_the_key_file_and_not_only_its_copy(self) -> None:
        self.assertIn("ready", self.start_service("without-key"))
        origin = self.folder / "origin"
        origin.touch(0o600)
        self.assertIn("ready", self.start_service("private-key"))
        origin.chmod(0o644)
        self.assertIn("origin is open to all users", self.start_service("open-key"))

    def changed_with(self, volumes: List[str]) -> List[str]:
        return subprocess.run(
            [*UNSHARE, "sh", "-ec", CONTAINER, "sh", sys.executable, CHANGES, *volumes],
            cwd=self.folder, check=True, text=True, stdout=subprocess.PIPE,
            timeout=HANG).stdout.split()

    def test_a_container_can_connect_and_cannot_replace(self) -> None:
        if subprocess.run([*UNSHARE, "true"]).returncode:
            self.skipTest("needs user namespaces")
        (self.folder / "host/bpf").mkdir(parents=True)
        (self.folder / "container").mkdir()
        self.assertIn("ready", self.start("--socket", "host/notices"))
        self.assertEqual(self.changed_with([":rw"]), ["notices", "bpf/counters"])
        self.assertEqual(self.changed_with([":ro"]), ["bpf/counters"])

        rows = (TOP / "docs/containers.md").read_text().splitlines()
        [row] = [row for row in rows if row.startswith("| [SA notices]")]
        for cell in row.split("|")[2:4]:
            volumes = re.findall(r"(?:-v|--bind) /run/verbs-ext([^\s`]*)", cell)
            self.assertEqual(self.changed_with(volumes), [])

    def test_the_manual_names_no_writable_volume(self) -> None:
        manual = "".join(page.read_text() for page in TOP.glob("docs/**/*.md"))
        volumes = re.findall(r"(?:-v|--bind) (/run/verbs-ext[^\s`]*)", manual)
        self.assertTrue(volumes)
        self.assertEqual([volume for volume in volumes if not volume.endswith(":ro")], [])


if __name__ == "__main__":
    result = unittest.main(exit=False).result
    sys.exit(1 if not result.wasSuccessful() else 77 if result.skipped else 0)
