# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""Code in the docs compiles, their links lead somewhere, and every public call has a man page."""

import os
import re
import subprocess
import unittest
from pathlib import Path

TOP = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ["BUILD"])
PAGES = sorted([*TOP.glob("*.md"), *TOP.glob("docs/**/*.md"), *TOP.glob("*/man/*.md"),
                *TOP.glob("*/*/man/*.md")])
MEMBER = re.compile(r"\(\*(\w+)\)\(")

# What a piece of a function may take for granted.
SURROUNDINGS = """
#include <stdlib.h>
#include <infiniband/verbs.h>
extern struct ibv_pd *pd;
extern void *buffer;
extern size_t length;
void send_and_wait(void *, size_t, uint32_t);
"""


def blocks(language):
    for page in PAGES:
        found = re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.M | re.S)
        # The guide's blocks are one program.
        for code in ["".join(found)] if found and page.name == "guide.md" else found:
            yield page, code


def errors_in(source, language="c"):
    compiler = [os.environ["CC"]] if language == "c" else [os.environ["CXX"], "-std=c++17"]
    command = [*compiler, "-I", BUILD / "include", "-fsyntax-only", "-Wall", "-Werror",
               "-Wno-unused", "-x", language, "-"]
    result = subprocess.run(command, input=source, text=True, capture_output=True, check=False)
    return result.stderr if result.returncode else ""


def as_function(code):
    includes = "".join(re.findall(r"^#include .*\n", code, re.M))
    body = re.sub(r"^#include .*\n", "", code, flags=re.M)
    return f"{includes}{SURROUNDINGS}void shown(void)\n{{\n{body}}}\n"


def errors_in_block(code):
    """A block is a whole file, or the inside of a function after its includes."""
    return errors_in(code) and errors_in(as_function(code))


class Docs(unittest.TestCase):
    def test_the_variables_are_those_of_the_table(self):
        table = (TOP / "settings/settings.hpp").read_text()
        ours = re.findall(r'\{"(\w+)",\s+\w+,\s+"(\w*)"', table)
        terms = "".join(term for page in PAGES if page.parent.name == "man"
                        for section in re.findall(r"^# ENVIRONMENT$(.*?)^# ", page.read_text(),
                                                  re.M | re.S)
                        for term in re.findall(r"^(.*)\n:", section, re.M))
        shown = re.findall(r"\*\*(\w+)\*\*(?: \(default: (\w+)\))?", terms)
        self.assertGreater(len(ours), 10)
        self.assertCountEqual(shown, ours)

    def test_c_compiles(self):
        found = list(blocks("c"))
        self.assertIn(TOP / "README.md", dict(found))
        for page, code in found:
            with self.subTest(page=page.name):
                self.assertEqual(errors_in_block(code), "")

    def test_wrong_c_is_noticed(self):
        for page, right, wrong in [("README.md", "mr->lkey", "mr->key"),
                                   ("guide.md", "get_pieces(cache, ", "get_pieces("),
                                   ("ibv_get_ext_op.3.md", "int ibv_have", "long ibv_have"),
                                   ("vext_mr_cache_get.3.md", "unsigned flags", "long flags")]:
            code = next(code for path, code in blocks("c") if path.name == page)
            self.assertNotEqual(errors_in_block(code.replace(right, wrong)), "")

    def test_cxx_compiles(self):
        """A block is a whole file, or the inside of a function after its includes."""
        found = list(blocks("cpp"))
        self.assertTrue(found)
        for page, code in found:
            with self.subTest(page=page.name):
                if errors_in(SURROUNDINGS + code, "c++"):
                    self.assertEqual(errors_in(as_function(code), "c++"), "")

    def test_python_compiles(self):
        found = list(blocks("python"))
        self.assertTrue(found)
        for page, code in found:
            compile(code, page.name, "exec")

    def test_links_lead_somewhere(self):
        for page in PAGES:
            for target, anchor in re.findall(r"\]\((?!\w+:)([^)#]*)#?([^)]*)\)", page.read_text()):
                with self.subTest(page=page.name, target=target, anchor=anchor):
                    path = page.parent / target if target else page
                    self.assertTrue(path.exists())
                    if anchor:
                        titles = re.findall(r"^#+ (.*)", path.read_text().lower(), re.M)
                        self.assertIn(anchor, [re.sub(r"[^\w -]", "", title).replace(" ", "-")
                                               for title in titles])

    def test_every_public_call_has_a_man_page(self):
        built = {page.name for page in BUILD.glob("man/man?/*") if page.exists()}
        overviews = {"vext.1", "ummunotify.4", "vext_mr_cache.7", "vext_mr_cache_cxx.7",
                     "vext_mmu_notify.7"}
        self.assertLessEqual(overviews, built)
        for header in BUILD.glob("include/*/*.h"):
            text = header.read_text()
            calls = re.findall(r"^[a-z][^(\n]*[ *]((?:ibv|vext)_\w+)\(", text, re.M)
            for table, members in re.findall(r"^struct (\w+)_ops {(.*?)^};", text, re.M | re.S):
                calls += [f"{table}_{name}" for name in MEMBER.findall(members)]
            self.assertEqual({f"{call}.3" for call in calls} - built, set())


if __name__ == "__main__":
    unittest.main()
