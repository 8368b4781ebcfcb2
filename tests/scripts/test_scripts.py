"""The scripts' logic, on a copy of them and with stand-ins for apt, sudo and pip."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]


class ScriptTest(unittest.TestCase):
    def setUp(self) -> None:
        temporary = tempfile.TemporaryDirectory(prefix="a project ")
        self.addCleanup(temporary.cleanup)
        self.root = Path(temporary.name).resolve()
        shutil.copytree(ROOT / "scripts", self.root / "scripts")

    def write(self, name: str, text: str) -> Path:
        path = self.root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        return path

    def stand_in(self, name: str, body: str) -> None:
        self.write(f"bin/{name}", f"#!/bin/sh\n{body}\n").chmod(0o755)

    def command(self, *words: str, stdin: str = "") -> subprocess.CompletedProcess[str]:
        variables = os.environ | {"PATH": f"{self.root}/bin:{os.environ['PATH']}"}
        variables["CUDA_HOME"] = str(self.root / "toolkit")
        return subprocess.run(
            words, cwd=self.root, env=variables, input=stdin, capture_output=True, text=True
        )

    def bash(self, code: str) -> subprocess.CompletedProcess[str]:
        return self.command("bash", "-euo", "pipefail", "-c", f"source scripts/lib/common.sh; {code}")

    def tool(self, name: str, *arguments: str) -> subprocess.CompletedProcess[str]:
        return self.command(sys.executable, f"scripts/lib/{name}.py", *arguments)


class Packages(ScriptTest):
    def install(self, user: int, needs: str) -> tuple[list[str], str]:
        """Returns the commands that ran, and the messages."""
        self.write("scripts/packages.txt", "# note build\nhave build\nlack build\nhalf test,lint  # why\n")
        self.stand_in("dpkg-query", "echo have=installed; echo half=config-files; exit 1")
        self.stand_in("id", f"echo {user}")
        self.stand_in("apt-get", 'echo "apt-get $*" >> calls')
        self.stand_in("sudo", 'printf "sudo " >> calls; "$@"')
        calls = self.write("calls", "")
        done = self.bash(f"install_packages {needs}")
        self.assertEqual((done.returncode, done.stdout), (0, ""), done.stderr)
        return calls.read_text().splitlines(), done.stderr

    def test_only_what_is_needed_and_missing_is_installed_and_named(self) -> None:
        (update, install), messages = self.install(0, "build")
        self.assertRegex(update, "^apt-get update")
        self.assertRegex(install, r"^apt-get install .*=\d+ lack$")
        self.assertIn("apt-get: lack\n", messages)

    def test_another_user_goes_through_sudo(self) -> None:
        self.assertRegex(self.install(1000, "build lint")[0][1], "^sudo apt-get install .* lack half$")

    def test_apt_is_left_alone_when_nothing_is_missing(self) -> None:
        self.assertEqual(self.install(1000, "other"), ([], ""))


class Cuda(ScriptTest):
    def provide(self, need: str, driver: str = "", toolkit: int = 0) -> tuple[str, list[str]]:
        """Returns Meson's options, and the wheels that pip was asked for."""
        if toolkit:
            self.write("toolkit/include/cuda.h", f"#define CUDA_VERSION {toolkit}\n")
            self.write("toolkit/include/nvrtc.h", "")
        self.write("wheel/nvidia/runtime/include/cuda.h", "#define CUDA_VERSION 12040\n")
        for name in ("runtime/lib/libcudart.so", "nvrtc/include/nvrtc.h", "nvrtc/lib/libnvrtc.so"):
            self.write(f"wheel/nvidia/{name}", "")
        asked = self.write("asked", "")
        pip = 'printf "%s\\n" "$@" | grep ^nvidia- > asked; cp -r wheel "$build/nvidia.partial/wheels"'
        done = self.bash(
            f"driver_version() {{ echo {driver}; }};"
            f'build_pip() {{ mkdir -p "$build/nvidia.partial"; {pip}; }};'
            f'provide_cuda {need}; echo "${{cuda_options[*]}}"'
        )
        self.assertEqual(done.returncode, 0, done.stderr)
        return done.stdout.strip().replace(str(self.root), ""), asked.read_text().split()

    def test_with_neither_driver_nor_toolkit_the_build_is_for_the_cpu(self) -> None:
        self.assertEqual(self.provide("optional"), ("-Dcuda=disabled -Dnvidia_include_dir=", []))

    def test_a_toolkit_is_used_as_it_is(self) -> None:
        expected = "-Dcuda=enabled -Dnvidia_include_dir=/toolkit/include"
        self.assertEqual(self.provide("required", toolkit=13000), (expected, []))

    def test_a_driver_alone_gets_its_own_wheels_once(self) -> None:
        options, wheels = self.provide("optional", driver="12040")
        self.assertEqual(options, "-Dcuda=enabled -Dnvidia_include_dir=/build/nvidia/include")
        self.assertIn("nvidia-cuda-nvrtc-cu12>=12,<12.5", wheels)
        for wheel in ("nvidia-cublas-cu12>=12,<13", "nvidia-cudnn-cu12>=9,<10", "nvidia-nccl-cu12>=2,<3"):
            self.assertIn(wheel, wheels)
        self.assertTrue((self.root / "build/nvidia/lib/libnvrtc.so").exists())
        self.assertEqual(self.provide("optional", driver="12040"), (options, []))

    def test_a_toolkit_too_new_for_the_driver_is_passed_over(self) -> None:
        self.assertIn("nvidia-cuda-nvrtc-cu12>=12,<12.9", self.provide("optional", "12080", toolkit=13000)[1])

    def test_a_driver_too_old_gets_nothing(self) -> None:
        self.assertEqual(self.provide("optional", driver="11080")[1], [])

    def test_requiring_cuda_fetches_wheels_without_a_driver(self) -> None:
        self.assertIn("nvidia-cuda-nvrtc>=13,<13.1", self.provide("required", toolkit=11050)[1])


class Run(ScriptTest):
    def test_only_the_program_is_built_and_it_gets_the_streams_arguments_and_status(self) -> None:
        self.write("scripts/packages.txt", "")
        self.write("scripts/lib/cuda.sh", "provide_cuda() { cuda_options=(); }")
        self.write("meson_options.txt", "option('programs', type: 'feature')")
        targets = "executable('kiln-echo', 'echo.cpp')\nexecutable('broken', 'broken.cpp')"
        self.write("meson.build", f"project('sample', 'cpp')\n{targets}")
        body = "std::putchar(std::getchar()); std::puts(argv[1]); return 7;"
        self.write("echo.cpp", f"#include <cstdio>\nint main(int, char** argv) {{ {body} }}")
        self.write("broken.cpp", "not C++")

        done = self.command("scripts/run", "echo", "two words", stdin=">")
        self.assertEqual((done.returncode, done.stdout), (7, ">two words\n"), done.stderr)
        self.assertEqual(self.command("scripts/run", "kiln-echo", "again", stdin=">").stderr, "")
        self.assertIn("there are: broken, echo", self.command("scripts/run", "other").stderr)
        self.assertIn("the build failed", self.command("scripts/run", "broken").stderr)


class Package(ScriptTest):
    def test_only_what_is_installed_is_built_and_the_package_works_where_it_is_unpacked(self) -> None:
        self.write("scripts/packages.txt", "")
        self.write("scripts/lib/cuda.sh", "provide_cuda() { cuda_options=(); }")
        self.write("meson_options.txt", "option('programs', type: 'feature')")
        lines = [
            "project('sample', 'cpp')",
            "import('pkgconfig').generate(library('sample', 'sample.cpp', install: true))",
            "executable('broken', 'broken.cpp')",
        ]
        self.write("meson.build", "\n".join(lines))
        self.write("sample.cpp", "int sample() { return 1; }")
        self.write("broken.cpp", "not C++")

        done = self.command("scripts/package", "a:b.tar.gz")
        self.assertEqual((done.returncode, done.stdout), (0, ""), done.stderr)
        with tempfile.TemporaryDirectory() as elsewhere:
            self.command("tar", "-xf", "./a:b.tar.gz", "-C", elsewhere)
            library = Path(elsewhere).resolve() / "kiln/lib/libsample.so"
            found = self.command("pkg-config", "--variable=libdir", f"{library.parent}/pkgconfig/sample.pc")
            self.assertEqual(Path(found.stdout.strip()).resolve(), library.parent)
            self.assertTrue(library.is_file())


class Summary(ScriptTest):
    def summarise(self, results: list[tuple[str, str]], cuda: str = "optional") -> tuple[int, str]:
        lines = [json.dumps({"name": "kiln:cuda / a", "result": r, "stdout": out}) for r, out in results]
        self.write("log.json", "\n".join(lines))
        done = self.tool("summary", f"--cuda={cuda}", "log.json")
        return done.returncode, done.stdout.splitlines()[-1]

    def test_cases_inside_programs_are_counted(self) -> None:
        doctest = "[doctest] test cases:  12 |  12 passed | 0 failed | 36 skipped"
        results = [("OK", doctest), ("OK", "Ran 5 tests in 1s\n\nOK (skipped=2)"), ("OK", ""), ("SKIP", "")]
        self.assertEqual(self.summarise(results), (0, "16 passed, 0 failed, 3 skipped"))

    def test_cases_that_cannot_run_are_listed_by_reason(self) -> None:
        doctest = (
            "a ... skipped 'needs a GPU'\nb ... skipped 'needs a GPU'\ntest cases: 3 | 3 passed | 0 failed |"
        )
        python = 'test_c (C) ... skipped "needs root\'s rights"\nRan 2 tests in 1s\n\nOK (skipped=1)'
        self.assertEqual(
            self.summarise([("OK", doctest), ("OK", python)]), (0, "4 passed, 0 failed, 3 skipped")
        )
        reasons = self.tool("summary", "log.json").stdout.splitlines()[:-1]
        self.assertEqual(reasons, ["skipped: 2 cases: needs a GPU", "skipped: 1 case: needs root's rights"])

    def test_a_crash_after_the_last_case_is_a_failure(self) -> None:
        results = [("FAIL", "test cases: 3 | 3 passed | 0 failed |"), ("TIMEOUT", "")]
        self.assertEqual(self.summarise(results), (1, "3 passed, 2 failed, 0 skipped"))

    def test_skipping_required_cuda_or_running_nothing_is_a_failure(self) -> None:
        self.assertEqual(self.summarise([("SKIP", "")], "required"), (1, "0 passed, 1 failed, 0 skipped"))
        self.assertEqual(self.summarise([]), (1, "0 passed, 1 failed, 0 skipped"))


class Linters(ScriptTest):
    def test_includes_run_one_way(self) -> None:
        for header in ("jit/a.h", "src/core/a.h", "src/ops/a.h", "src/include/kiln/a.h"):
            self.write(header, "")
        for source, include, allowed in [
            ("src/ops/b.cpp", '"core/a.h"', True),
            ("src/nn/b.cpp", '"ops/a.h"', True),
            ("examples/b.cpp", "<kiln/a.h>", True),
            ("cache/b.cpp", "<vector>", True),
            ("cache/b.cpp", '"jit/a.h"', False),
            ("jit/b.cpp", "<kiln/a.h>", False),
            ("src/core/b.cpp", '"../ops/a.h"', False),
            ("src/include/kiln/b.h", '"jit/a.h"', False),
            ("examples/b.cpp", '"core/a.h"', False),
        ]:
            self.write(source, f"#include {include}\n")
            self.assertEqual(self.tool("layers", source).returncode == 0, allowed, (source, include))

    @unittest.skipUnless(shutil.which("clang-tidy"), "clang-tidy is not installed")
    def test_joining_files_hides_no_finding_and_invents_none(self) -> None:
        shutil.copy(ROOT / ".clang-tidy", self.root)
        twin = "static int helper() {{ return 1; }}\nint {}() {{ return helper(); }}\n"
        sources = {"a": twin.format("a"), "b": twin.format("b"), "c": '#include "c.h"\n'}
        sources |= {"tidy": "\nint* pointer = 0;\n", "warns": "void f() { int unused; }\n"}
        self.write("src/c.h", "")
        files = [str(self.write(f"src/{name}.cpp", text)) for name, text in sources.items()]
        commands = [{"file": file, "command": "g++ -Wall -fgcc-only"} for file in files]
        self.write("build/compile_commands.json", json.dumps(commands))
        unbuilt = str(self.write("src/unbuilt.cpp", "int broken(\n"))

        self.assertEqual(self.tool("tidy", "build", *files[:3]).returncode, 0)
        done = self.tool("tidy", "build", *files, unbuilt)
        self.assertEqual(done.returncode, 1)
        for finding in (
            "tidy.cpp:2:16: error: use nullptr",
            "warns.cpp:1:16: error: unused",
            "unbuilt.cpp:1",
        ):
            self.assertIn(finding, done.stdout)
        self.assertNotIn("helper", done.stdout)


if __name__ == "__main__":
    unittest.main()
