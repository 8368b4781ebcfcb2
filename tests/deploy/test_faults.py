"""With a fault in the cache, the compiler or the host, the answer is right or the error has the cure."""

import os
import shutil
import subprocess
import time
from collections.abc import Callable
from pathlib import Path

from sandbox import SUBJECT, Run, Sandbox, finish


def is_running(process_id: str) -> bool:
    try:
        return Path(f"/proc/{process_id}/stat").read_text().rpartition(") ")[2][0] != "Z"
    except OSError:
        return False


class Faults(Sandbox):
    def warned_once(self, run: Run, *words: str) -> None:
        self.assertEqual((run.count("compiled"), run.count("disk")), (2, 0))
        self.assertEqual(len(run.err.splitlines()), 1, run.err)
        for word in ("KILN_CACHE_DIR", *words):
            self.assertIn(word, run.err)

    def wait_until(self, holds: Callable[[], bool]) -> None:
        for _ in range(6000):
            if holds():
                return
            time.sleep(0.01)
        self.fail("it never happened")


class Cache(Faults):
    def test_a_warm_run_starts_no_compiler_and_prints_nothing(self) -> None:
        compiler = self.wrapped_compiler("echo >> calls")
        self.assertEqual(self.subject("small", KILN_CXX=compiler).err, "")
        warm = self.subject("small", KILN_CXX=compiler, KILN_COMPILE="never")
        self.assertEqual((warm.count("disk"), warm.err), (2, ""))
        self.assertEqual((self.root / "calls").read_text(), "\n\n")
        self.assertEqual(self.cache.stat().st_mode & 0o777, 0o700)

    def test_damaged_entries_are_compiled_again_and_replaced(self) -> None:
        self.subject("small")
        first, second = self.entries()
        a, b = first.read_bytes(), second.read_bytes()
        flipped = a[:-500] + bytes([a[-500] ^ 1]) + a[-499:]
        for damage in [(a[: len(a) // 2], b""), (flipped, b[:-1]), (b, a)]:
            first.write_bytes(damage[0])
            second.write_bytes(damage[1])
            self.assertEqual(self.subject("small").count("compiled"), 2)
            self.assertEqual(self.subject("small").count("disk"), 2)

    def test_a_run_killed_while_compiling_harms_no_other(self) -> None:
        killer = self.wrapped_compiler("kill -9 $PPID")
        self.assertEqual(self.attempt("small", KILN_CXX=killer, TMPDIR=str(self.root)).status, -9)
        self.assertEqual(self.subject("small").count("compiled"), 2)

    def test_sixteen_processes_of_sixteen_threads_share_a_cold_cache(self) -> None:
        for process in [self.start(SUBJECT, "threads") for _ in range(16)]:
            run = self.passed(finish(process))
            self.assertEqual((run.count("compiled") + run.count("disk"), run.err), (2, ""))
        self.assertIn("2 entries, 0 damaged", self.passed(self.tool("verify")).out)

    def test_the_directory_may_be_deleted_while_in_use(self) -> None:
        process = self.start_paused("small", "pause", "small", "transposed")
        shutil.rmtree(self.cache)
        self.assertEqual(self.passed(finish(process)).err, "")
        self.assertEqual(len(self.entries()), 1)

    def test_the_bound_is_kept(self) -> None:
        run = self.subject("many", KILN_CACHE_SIZE="100K")
        self.assertTrue(0 < len(self.entries()) < run.count("compiled"))
        self.assertLessEqual(sum(path.stat().st_size for path in self.entries()), 100 * 1024)

    def test_the_default_place_follows_xdg_then_home(self) -> None:
        self.subject("transposed", KILN_CACHE_DIR="", XDG_CACHE_HOME=str(self.root / "xdg"))
        self.subject("transposed", KILN_CACHE_DIR="", XDG_CACHE_HOME="relative")
        for place in ("xdg/kiln", ".cache/kiln"):
            self.assertEqual(len(list((self.root / place).glob("*/*.kiln"))), 1)

    def test_home_may_be_unset_or_unwritable(self) -> None:
        self.warned_once(self.subject("small", KILN_CACHE_DIR="", HOME=""), "HOME")
        (self.root / "file").touch()
        self.warned_once(
            self.subject("small", KILN_CACHE_DIR="", HOME=str(self.root / "file")), "Not a directory"
        )

    def test_home_may_be_read_only(self) -> None:
        self.cache.mkdir()
        run = self.with_mounts(
            "mount -t tmpfs -o ro,mode=700 none cache", "small", KILN_CACHE_DIR="", HOME=str(self.cache)
        )
        self.warned_once(run, "Read-only")

    def test_the_disk_may_be_full(self) -> None:
        self.cache.mkdir()
        fill = "mount -t tmpfs -o size=64k,mode=700 none cache; head -c 61440 /dev/zero > cache/filler"
        self.warned_once(self.with_mounts(fill, "small", TMPDIR=str(self.cache)), "No space left")

    def test_the_cache_and_the_temporary_directory_may_be_noexec(self) -> None:
        self.subject("transposed")
        mount = "mount --bind cache cache; mount -o remount,bind,noexec cache"
        run = self.with_mounts(mount, "transposed", "small", TMPDIR=str(self.cache))
        self.assertEqual((run.count("disk"), run.count("compiled"), run.err), (1, 2, ""))

    def test_paths_may_hold_spaces_and_quotes(self) -> None:
        odd = self.root / "a b 'c' \"d\" $(touch e); *"
        odd.mkdir()
        compiler = str(shutil.move(self.wrapped_compiler(), odd / "my c++"))
        env = {"KILN_CACHE_DIR": str(odd / "cache"), "TMPDIR": str(odd), "KILN_CXX": compiler}
        self.assertEqual(self.subject("small", **env).count("compiled"), 2)
        self.assertEqual(self.subject("small", **env).count("disk"), 2)
        self.assertEqual(sorted(path.name for path in odd.iterdir()), ["cache", "my c++"])

    def test_code_that_others_could_have_written_is_never_loaded(self) -> None:
        self.subject("small")
        for mode in (0o770, 0o1777):
            self.cache.chmod(mode)
            self.warned_once(self.subject("small"), "other users can write")

    def test_another_users_code_is_never_loaded(self) -> None:
        self.subject("small")
        try:
            os.chown(self.cache, os.geteuid() + 1, -1)
        except OSError:
            self.skipTest("only root can give a directory away")
        self.warned_once(self.subject("small"), "another user owns it")


class Compiler(Faults):
    def test_a_missing_one(self) -> None:
        self.failed(self.attempt("small", PATH="/nowhere"), "mul: no C++ compiler", "install g++", "KILN_CXX")
        self.failed(self.attempt("small", KILN_CXX="no-such-c++"), "KILN_CXX is 'no-such-c++'")

    def test_one_that_fails(self) -> None:
        broken = self.script("broken", "echo 'out of tea' >&2; exit 1")
        for steps in (["small"], ["ignore-sigchld", "small"]):
            self.failed(self.attempt(*steps, KILN_CXX=broken), "out of tea", "KILN_CXX", "KILN_KERNEL")
        self.failed(self.attempt("small", KILN_CXX=self.script("idle", "exit 0")), "no shared library")
        self.assertEqual(self.entries(), [])

    def test_one_that_hangs_is_stopped_with_its_children(self) -> None:
        hanging = self.script("hanging", "sleep 600 & echo $! > sleeper; wait")
        self.failed(self.attempt("small", KILN_CXX=hanging, KILN_COMPILE_TIMEOUT="2"), "KILN_COMPILE_TIMEOUT")
        self.wait_until(lambda: not is_running((self.root / "sleeper").read_text().strip()))

    def test_one_that_was_upgraded_compiles_again(self) -> None:
        self.subject("small", KILN_CXX=self.wrapped_compiler("# version 1"))
        self.assertEqual(
            self.subject("small", KILN_CXX=self.wrapped_compiler("# version 2")).count("compiled"), 2
        )

    def test_clang_gives_the_same_answers(self) -> None:
        if not shutil.which("clang++"):
            self.skipTest("clang++ is not installed")
        self.subject("ignore-sigchld", "model", KILN_CXX="clang++", TMPDIR="/nowhere")

    def test_a_bad_setting_is_named(self) -> None:
        for name in ("DEVICE", "CACHE_SIZE", "COMPILE", "COMPILE_TIMEOUT", "LINEINFO", "LOG", "BUNDLE"):
            self.failed(self.attempt("small", **{f"KILN_{name}": "bogus"}), f"KILN_{name}:", "'bogus'")

    def test_the_log_tells_where_each_kernel_came_from(self) -> None:
        self.assertRegex(
            self.subject("small", KILN_LOG="jit").err,
            r"add\(float32, float32\).*contiguous.*compiled in \d+ ms",
        )
        self.assertEqual(self.subject("small", KILN_LOG="jit").err.count("from disk"), 2)


class Host(Faults):
    def test_a_decimal_comma(self) -> None:
        self.subject("decimal-comma", "small")

    def test_a_decimal_comma_in_the_c_library(self) -> None:
        command = ["localedef", "-i", "de_DE", "-f", "ISO-8859-1", str(self.root / "de_DE")]
        if (
            not shutil.which("localedef")
            or subprocess.run(command, capture_output=True, check=False).returncode
        ):
            self.skipTest("the locales package is not installed")
        self.assertIn(
            "point ,", self.subject("decimal-comma", "small", LOCPATH=str(self.root), LC_ALL="de_DE").out
        )

    def test_forking_after_threaded_work(self) -> None:
        self.subject("fork")

    def test_forking_while_another_thread_compiles(self) -> None:
        # The first compile waits for the second, which is the child's.
        wait = "for _ in $(seq 3000); do [ -e second ] && break; sleep 0.02; done"
        meet = f"if mkdir first; then {wait}; else touch second; fi"
        process = self.start(SUBJECT, "fork-while-compiling", KILN_CXX=self.wrapped_compiler(meet))
        self.wait_until((self.root / "first").exists)
        self.passed(finish(process))

    def test_ignoring_sigchld(self) -> None:
        self.assertEqual(self.subject("ignore-sigchld", "small").count("compiled"), 2)

    def test_a_tensor_kept_past_main_still_works(self) -> None:
        self.assertIn("after main -2", self.subject("past-main").out)

    def test_a_million_changing_shapes_leave_memory_flat(self) -> None:
        # The sanitizer's store of freed memory would count as growth.
        run = self.subject("million", ASAN_OPTIONS="quarantine_size_mb=1")
        self.assertLess(run.count("growth_kilobytes"), 4096)
        self.assertLess(run.count("reserved_kilobytes"), 16384)
        self.assertEqual(run.count("compiled"), 1)

    def test_an_absurd_size_is_refused(self) -> None:
        self.assertIn("cannot allocate 64.0 TiB", self.subject("absurd", "small").out)
