# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""What an administrator has of the adapters: vext env, launchers, statistics and libraries."""
import fcntl
import json
import os
import socket
import subprocess
import unittest

from harness import BUILD, HANG, NASTY, NASTY_AS_TEXT, VEXT, Case, environment, read_line

UCX_TESTS = BUILD / "tests/bin/test-ucx"
needs_ucx = unittest.skipUnless(UCX_TESTS.exists(), "needs UCX")


def variables(text):
    return {name: value for name, _, value in (each.partition("=") for each in text.split("\0"))
            if name.startswith(("ASAN", "FI_", "LD_", "MV2", "OMPI", "P", "UCX", "VEXT"))
            and name != "PWD"}


class Adapters(Case):
    def program(self, source, *options):
        path = self.folder() / "program"
        subprocess.run(["cc", "-x", "c", "-", "-o", path, *options], input=source.encode(),
                       check=True)
        return path

    def launcher(self, name):
        path = self.folder() / name
        path.write_text("#!/bin/sh\necho started\n")
        path.chmod(0o755)
        return path

    def test_a_shell_gets_from_env_what_run_sets(self):
        nasty = self.folder() / "a 'b' $(c) \\\n"
        before = {"LD_PRELOAD": "libm.so.6", "VEXT_PRELOAD_STRICT": "1", "UCX_KNEM_RCACHE": "n"}
        for options in [], ["--cache-remote"], ["--mpi", "--stats-file", nasty], ["--ucx"]:
            ran = variables(self.vext("run", *options, "--", "env", "-0", **before))
            script = self.vext("env", *options, **before) + "exec env -0"
            evaluated = subprocess.check_output(["sh", "-c", script], env=environment(before))
            self.assertEqual(variables(evaluated.decode()), ran)
            self.assertEqual(ran["UCX_KNEM_RCACHE"], "n")
            self.assertNotIn("VEXT_PRELOAD_STRICT", ran)

    def test_a_modulefile_sets_the_same(self):
        options = ["--mpi", "--stats-file", self.folder() / 'a "b" $c [d] \\{']
        modulefile = self.vext("env", "--format", "modulefile", *options)
        self.assertTrue(modulefile.startswith("#%Module\n"))
        script = """
            proc setenv {name value} { set ::env($name) $value }
            proc unsetenv {name} { unset -nocomplain ::env($name) }
            proc append-path {name value} {
                if {[info exists ::env($name)]} { set value $::env($name):$value }
                setenv $name $value
            }
        """ + modulefile + "puts -nonewline [exec env -0]"
        loaded = subprocess.check_output(["tclsh"], input=script.encode(), env=environment({}))
        self.assertEqual(variables(loaded.decode()),
                         variables(self.vext("run", *options, "--", "env", "-0")))
        self.vext("env", "--format", "csh", status=2)

    def test_a_second_run_changes_nothing_and_keeps_the_users_agent(self):
        run, agent = ["run", "--mpi", "--"], {"OMPI_MCA_orte_launch_agent": "nice orted"}
        once = variables(self.vext(*run, "env", "-0", **agent))
        self.assertEqual(variables(self.vext(*run, VEXT, *run, "env", "-0", **agent)), once)
        self.assertRegex(once["OMPI_MCA_orte_launch_agent"], " LD_PRELOAD=.* nice orted$")

    def test_a_launcher_that_would_leave_ranks_out_is_refused(self):
        for name, words, settings in (
                ("srun", "--export=NONE", {}), ("srun", "-n 2 --export A,B", {}),
                ("srun", "", {"SLURM_EXPORT_ENV": "NONE"}), ("mpiexec", "-genvnone", {}),
                ("mpiexec.hydra", "/bin/true : -envlist A", {}), ("mpirun_rsh", "", {}),
                ("mpiexec", "-genv LD_PRELOAD a.so", {}), ("mpirun", "-x LD_PRELOAD=a.so", {}),
                ("mpirun", "--mca orte_launch_agent a", {})):
            with self.subTest((name, words)):
                self.assertIn('put "vext run" after it',
                              self.vext("run", "--mpi", "--", self.launcher(name), *words.split(),
                                        "/bin/true", status=1, **settings))
        self.vext("run", "--mpi", "--stats-file", self.folder() / "a b", "--",
                  self.launcher("mpirun"), status=1)
        for name, words, settings in (
                ("srun", "--export=ALL,A=1", {"SLURM_EXPORT_ENV": "NONE"}),
                ("srun", "/bin/true --export=vtk", {}), ("mpirun", "-x LD_PRELOAD", {})):
            self.assertEqual(self.vext("run", "--mpi", "--", self.launcher(name), *words.split(),
                                       **settings), "started\n")

    def test_a_program_gets_no_library_but_ours(self):
        def libraries(text):
            return {os.path.basename(line.split()[-1]) for line in text.splitlines()
                    if ".so" in line}

        bare = libraries(subprocess.check_output(["cat", "/proc/self/maps"], text=True))
        for options in [], ["--mpi"]:
            added = libraries(self.vext("run", *options, "--", "cat", "/proc/self/maps")) - bare
            self.assertTrue(added)
            for name in added:
                self.assertRegex(name, "^(libvext-|libibverbs-ext)")

    def test_vext_runs_beside_any_libibverbs_and_libstdcxx(self):
        folder = self.folder()
        for name in "libibverbs.so.1", "libstdc++.so.6", "libgcc_s.so.1":
            self.program("int nothing;", "-shared").rename(folder / name)
        for options in [], ["--mpi"]:
            self.assertEqual(self.vext("run", *options, "--", "echo", "hello",
                                       LD_LIBRARY_PATH=str(folder)), "hello\n")
        self.assertIn("cannot use libibverbs",
                      self.vext("list", status=1, LD_LIBRARY_PATH=str(folder)))

    def test_a_program_built_with_asan_starts(self):
        main = "int main(void) { return 0; }"
        own_options = 'const char *__asan_default_options(void) { return ""; }'
        for options in [], ["--mpi"]:
            # GCC 12's sanitizers crash at start-up where the kernel randomises 32 address bits.
            run = ["run", *options, "--", "setarch", "-R"]
            self.vext(*run, self.program(main + own_options, "-fsanitize=address"))
            self.vext(*run, "env", "ASAN_OPTIONS=", self.program(main, "-fsanitize=address"))

    def test_a_program_may_unload_libibverbs_and_load_it_again(self):
        folder = self.folder()
        names = "alloc_pd dealloc_pd close_device rereg_mr dereg_mr create_cq resize_cq " \
                "create_qp create_srq reg_mr_iova2".split()
        script = folder / "versions"
        script.write_text("IBVERBS_1.1 { ibv_*; }; IBVERBS_1.8 { ibv_reg_mr_iova2; };")
        self.program("".join(f"int ibv_{name}(void) {{ return 7; }}" for name in names), "-shared",
                     f"-Wl,--version-script={script}").rename(folder / "libibverbs.so.1")
        host = self.program("""
            #define _GNU_SOURCE
            #include <dlfcn.h>
            #include <sys/mman.h>
            int main(void) {
                for (int i = 0; i < 2; i++) {
                    void *library = dlopen("libibverbs.so.1", RTLD_NOW | RTLD_GLOBAL);
                    if (((int (*)(void))dlsym(RTLD_DEFAULT, "ibv_resize_cq"))() != 7)
                        return 1;
                    dlclose(library);
                    for (int j = 0; j < 64; j++)
                        mmap(0, 4096, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
                }
            }""", "-ldl")
        self.vext("run", "--", host, LD_LIBRARY_PATH=str(folder))

    def ranks(self, count, path):
        """They have used UCX's cache, and end by _exit when their input is closed."""
        program = self.folder() / os.fsdecode(NASTY)
        program.symlink_to(UCX_TESTS)
        ranks = [self.keep(subprocess.Popen(
            [VEXT, "run", "--mpi", "--stats-file", path, "--", program, "statistics_outlast*"],
            env=environment({"PMI_RANK": str(rank), "VEXT_MONITOR": "userfaultfd"}), bufsize=0,
            stdin=subprocess.PIPE, stdout=subprocess.PIPE)) for rank in range(count)]
        for rank in ranks:
            while (line := read_line(rank.stdout)) != b"ready\n":
                self.assertTrue(line)
        return ranks

    @needs_ucx
    def test_stat_and_the_file_show_each_rank_however_it_ends(self):
        path = self.folder() / "stats"
        ranks = self.ranks(4, path)
        figures = dict(cache="on", checked=3, registrations=2, not_kept=0)
        self.assertHas(self.json("stat", ranks[0].pid)["adapters"]["ucx"], **figures)
        self.assertRegex(self.vext("stat", ranks[0].pid), "^UCX 1.*, cache on: 3 look-ups")
        ranks[0].kill()
        for rank in ranks:
            rank.communicate(timeout=HANG)
        lines = sorted(map(json.loads, path.read_text().splitlines()), key=lambda x: x["rank"])
        self.assertEqual([line["pid"] for line in lines], [rank.pid for rank in ranks])
        for number, line in enumerate(lines):
            self.assertHas(line, host=socket.gethostname(), rank=number, final=False,
                           program=NASTY_AS_TEXT, libfabric=None)
            self.assertHas(line["ucx"], **figures)

    @needs_ucx
    def test_a_wrapper_adds_no_line_and_an_ordinary_end_a_final_one(self):
        path = self.folder() / "stats"
        path.touch()
        path.chmod(0o666)
        reader = path.open()
        self.addCleanup(reader.close)
        fcntl.lockf(reader, fcntl.LOCK_SH)  # which must hold nobody up for long
        self.vext("run", "--mpi", "--stats-file", path, "--", "sh", "-c", '"$0" "$1"; /bin/true',
                  UCX_TESTS, "statistics_count*", VEXT_MONITOR="userfaultfd")
        line = json.loads(path.read_text())
        self.assertHas(line, final=True, rank=None)
        self.assertHas(line["ucx"], checked=7, registrations=4)
        self.assertIn("cannot write",
                      self.vext("run", "--stats-file", path / "x", "--", "true", status=1))


if __name__ == "__main__":
    unittest.main()
