"""install_test.py BUILD TEST_CLASS: uses kiln as other projects do, from outside the checkout."""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(sys.argv[1]).resolve()
OPTIONS = {
    option["name"]: option["value"]
    for option in json.loads((BUILD / "meson-info/intro-buildoptions.json").read_text())
}
# Meson points this at the build folder, which would hide a library that the install lacks.
ENVIRONMENT = {name: value for name, value in os.environ.items() if name != "LD_LIBRARY_PATH"} | {
    "KILN_DEVICE": "cpu"
}


class Outside(unittest.TestCase):
    """A temporary folder with a copy of the consumer project."""

    def setUp(self) -> None:
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.folder = Path(folder.name)
        self.environment = dict(ENVIRONMENT)
        shutil.copytree(ROOT / "tests/embedding/consumer", self.folder / "consumer")

    def output_of(self, *command: str | Path, **variables: str) -> str:
        done = subprocess.run(
            command, cwd=self.folder, env=self.environment | variables, capture_output=True, text=True
        )
        self.assertEqual(done.returncode, 0, f"{command}\n{done.stdout}\n{done.stderr}")
        return done.stdout

    def check_programs(self, consumer: str, ranks: str) -> None:
        self.assertEqual(self.output_of(self.folder / consumer), "tensor([2., 4.])\ncaught\n")
        self.assertEqual(self.output_of(self.folder / ranks), "7 of 1\n")

    def check_consumers(self, prefix: Path) -> None:
        """Builds and runs the consumer through pkg-config and through CMake."""
        libdir = next(prefix.rglob("kiln.pc")).parents[1]
        self.environment["PKG_CONFIG_PATH"] = str(libdir / "pkgconfig")
        compiler = [*shlex.split(os.environ.get("CXX", "c++")), "-std=c++20", f"-Wl,-rpath,{libdir}"]
        for name, package in [("main", "kiln"), ("ranks", "kiln-distributed")]:
            flags = shlex.split(self.output_of("pkg-config", "--cflags", "--libs", package))
            self.output_of(*compiler, f"consumer/{name}.cpp", "-o", name, *flags)
        self.check_programs("main", "ranks")

        self.output_of(
            "cmake",
            "-GNinja",
            "-S",
            "consumer",
            "-B",
            "cmake",
            f"-DCMAKE_PREFIX_PATH={prefix}",
            PKG_CONFIG_PATH="",
        )
        self.output_of("cmake", "--build", "cmake")
        self.check_programs("cmake/consumer", "cmake/ranks")


class Installed(Outside):
    """Installs the build under test, which costs no compiling, away from the prefix that it was built for."""

    def setUp(self) -> None:
        super().setUp()
        stage = self.folder / "stage"
        self.output_of("meson", "install", "-C", BUILD, "--no-rebuild", "--destdir", stage)
        self.prefix = stage / Path(OPTIONS["prefix"]).relative_to("/")
        self.library = self.prefix / OPTIONS["libdir"] / "libkiln.so"
        self.distributed = self.library.with_name("libkiln-distributed.so")
        self.environment["PKG_CONFIG_SYSROOT_DIR"] = str(stage)

    def test_pkg_config_and_cmake_find_it(self) -> None:
        self.check_consumers(self.prefix)

    def test_the_embed_example_runs_from_its_linked_in_bundle_with_no_compiler(self) -> None:
        if not (self.prefix / "bin/kiln-cache").exists():
            self.skipTest("kiln-cache was not built")
        shutil.copytree(ROOT / "examples/embed", self.folder / "embed")
        self.environment["PATH"] = f"{self.prefix / 'bin'}:{os.environ['PATH']}"
        self.environment["PKG_CONFIG_PATH"] = str(self.library.parent / "pkgconfig")
        self.output_of("meson", "setup", "built", "embed", "-Dwerror=true")
        self.output_of("ninja", "-C", "built")
        (self.folder / "built/kernels.bundle").unlink()

        output = self.output_of(
            self.folder / "built/embed", PATH="", KILN_CACHE_DIR=str(self.folder / "empty")
        )
        frames = [f"frame {i} is {colour}" for i, colour in enumerate(["red", "green", "blue", "yellow"])]
        self.assertEqual(output.splitlines(), [*frames, "0 kernels compiled"])

    def test_nothing_leads_back_to_the_checkout(self) -> None:
        for file in self.prefix.rglob("*"):
            if file.is_file() and not OPTIONS["debug"]:
                self.assertFalse(bytes(ROOT) + b"/" in file.read_bytes(), file)

    def test_the_programs_find_the_library(self) -> None:
        for program in self.prefix.glob("bin/*"):
            self.assertIn(program.name, self.output_of(program, "--help"))

    def test_only_the_public_api_is_exported(self) -> None:
        headers = " ".join(header.read_text() for header in self.prefix.rglob("*.h"))
        public = set(re.findall(r"\w+", re.sub(r"//.*|namespace backend \{[^}]*\}", "", headers)))
        listing = ["nm", "--dynamic", "--defined-only", "--demangle", "--just-symbols"]
        symbols = self.output_of(*listing, self.library) + self.output_of(*listing, self.distributed)
        self.assertIn("kiln::zeros(", symbols)
        self.assertIn("kiln::distributed::ProcessGroup::world(", symbols)
        self.assertIn("kiln_model_run", symbols)
        for symbol in symbols.splitlines():
            name = re.match(r"(?:[\w ]+ )?kiln::([\w:~]+)", symbol) or re.fullmatch(r"(kiln_\w+)", symbol)
            self.assertTrue(name and set(re.findall(r"\w+", name[1])) <= public, symbol)

    def test_the_library_is_small_and_needs_no_nvidia_library(self) -> None:
        self.output_of("strip", self.library, "-o", "stripped.so")
        self.assertLessEqual((self.folder / "stripped.so").stat().st_size, 5_000_000)
        self.assertNotRegex(
            self.output_of("readelf", "--dynamic", self.library, self.distributed),
            r"NEEDED.*lib(cu|nv|nccl|mpi)",
        )


class Subproject(Outside):
    """One unoptimised build serves for the subproject and for the static library."""

    def publish_repository(self) -> Path:
        """The working tree as a repository of its own, so that uncommitted changes are tested too."""
        repository = self.folder / "repository"
        at_top, below = shutil.ignore_patterns(".*", "build*", BUILD.name), shutil.ignore_patterns(".*")
        shutil.copytree(
            ROOT, repository, ignore=lambda at, names: (at_top if Path(at) == ROOT else below)(at, names)
        )
        git = ["git", "-C", str(repository), "-c", "user.name=test", "-c", "user.email=test@example.invalid"]
        self.output_of(*git, "init", "--initial-branch=main")
        self.output_of(*git, "add", ".")
        self.output_of(*git, "commit", "--no-gpg-sign", "--no-verify", "--message=Publish")
        return repository

    def test_a_static_subproject_from_a_git_url_works_and_installs(self) -> None:
        repository = self.publish_repository()
        subprojects = self.folder / "consumer/subprojects"
        subprojects.mkdir()
        source = f"[wrap-git]\nurl = {repository.as_uri()}\nrevision = main\n"
        (subprojects / "kiln.wrap").write_text(
            source + "[provide]\ndependency_names = kiln, kiln-distributed\n"
        )
        prefix = self.folder / "prefix"
        # Without CUDA and MPI, which also tests the build of a machine that lacks their headers.
        options = [
            "-Ddefault_library=static",
            "-Dbuildtype=plain",
            "-Dkiln:cuda=disabled",
            "-Dkiln:mpi=disabled",
            "-Dkiln:distributed=enabled",
            "-Dkiln:werror=true",
            "-Dunity=on",
            "-Dunity_size=24",
        ]
        self.output_of(
            "meson", "setup", "meson", "consumer", "--force-fallback-for=kiln", f"--prefix={prefix}", *options
        )
        install = ["ninja", "-C", "meson", f"-j{len(os.sched_getaffinity(0))}", "install"]
        # A unity build is much quicker, but two private names may clash in it, which is no fault here.
        if subprocess.run(install, cwd=self.folder, env=self.environment).returncode != 0:
            self.output_of("meson", "configure", "meson", "-Dunity=off")
            self.output_of(*install)
        shutil.move(self.folder / "meson/consumer", self.folder / "with-subproject")
        shutil.move(self.folder / "meson/ranks", self.folder / "ranks-with-subproject")
        for tree in [repository, subprojects, self.folder / "meson"]:
            shutil.rmtree(tree)

        self.check_programs("with-subproject", "ranks-with-subproject")
        self.assertEqual(
            {file.name for file in prefix.rglob("libkiln*")}, {"libkiln.a", "libkiln-distributed.a"}
        )
        self.assertFalse((prefix / "bin").exists())
        self.check_consumers(prefix)


if __name__ == "__main__":
    unittest.main(argv=[sys.argv[0], *sys.argv[2:]], verbosity=2)
