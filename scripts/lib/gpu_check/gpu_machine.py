"""What the machine under test has: its GPUs, NVIDIA's libraries, PyTorch and compute-sanitizer."""

import hashlib
import json
import os
import platform
import re
import shutil
import subprocess
from pathlib import Path

PROBE = "tests/machines/gpu-probe"
# The repository, or the pack, which has the same layout.
ROOT = Path(__file__).resolve().parents[3]

# It does not import PyTorch, which from a cold disk would take much of the time that there is.
ASK_PYTORCH = """
import glob, importlib.util, json, os, runpy, sys
package = os.path.dirname(importlib.util.find_spec("torch").origin)
version = runpy.run_path(os.path.join(package, "version.py"))
folders = [folder for path in sys.path for folder in sorted(glob.glob(glob.escape(path) + "/nvidia/*/lib"))]
has_models = all(map(importlib.util.find_spec, ["torchvision", "safetensors"]))
print(json.dumps([version["__version__"], bool(version["cuda"]), has_models, folders]))
"""


def output_of(command: list[str], environment: dict[str, str] | None = None) -> tuple[bool, str]:
    """Whether it succeeded, and what it said."""
    try:
        result = subprocess.run(
            command, env=environment, capture_output=True, text=True, errors="replace", timeout=60
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        return False, str(error)
    return result.returncode == 0, (result.stdout + (result.stderr if result.returncode else "")).strip()


def find_sanitizer() -> Path | None:
    """The program itself, beside its libraries; the toolkit's bin/ holds only a wrapper."""
    on_path = shutil.which("compute-sanitizer")
    toolkits = [ROOT, os.environ.get("CUDA_HOME"), on_path and Path(on_path).parents[1], "/usr/local/cuda"]
    for toolkit in filter(None, toolkits):
        if (program := Path(toolkit, "compute-sanitizer", "compute-sanitizer")).is_file():
            return program
    return Path(on_path).resolve() if on_path else None


class Machine:
    def __init__(self, build: Path, python: str, simulate: bool, scratch: Path) -> None:
        self.build, self.scratch = build, scratch
        # The kernels go to the usual cache, where the next run finds them.
        self.environment = {**os.environ, "KILN_TEST_DATA": str(ROOT / "tests"), "PYTHONUNBUFFERED": "1"}
        if not self.environment.get("KILN_DEVICE", "").startswith("cuda"):
            self.environment["KILN_DEVICE"] = "cuda"
        if simulate:
            self.add_libraries([str(build / "tests" / "simulator")], first=True)
            self.environment["KILN_LINEINFO"] = "1"
        self.lend_spare_libraries(scratch / "libraries")
        self.sanitizer = find_sanitizer()

        # A link is not followed, since that would leave its virtual environment.
        python = os.path.abspath(shutil.which(python) or python)
        has_pytorch, answer = output_of([python, "-c", ASK_PYTORCH])
        nothing: tuple[str, bool, bool, list[str]] = ("", False, False, [])
        version, has_cuda, has_models, folders = (
            json.loads(answer.splitlines()[-1]) if has_pytorch else nothing
        )
        self.add_libraries(folders)
        probed = output_of([self.program(PROBE), "--describe"], self.environment)[1]
        self.is_simulated = ", simulated" in probed
        self.python = python if has_cuda or (has_pytorch and self.is_simulated) else ""
        self.has_peer = bool(self.python and has_models)
        self.gpu_count = len(re.findall(r"^GPU \d", probed, re.MULTILINE))
        pytorch = version + ("" if has_cuda else ", without a GPU")

        self.facts = [
            *probed.splitlines(),
            f"PyTorch: {pytorch if has_pytorch else f'not found by {python}; see --python'}",
            f"host: {platform.platform()}, {len(os.sched_getaffinity(0))} cores",
        ]
        for label, path in [
            ("driver module", Path("/proc/driver/nvidia/version")),
            ("kiln", ROOT / "VERSION"),
        ]:
            if path.exists():
                self.facts.append(f"{label}: {path.read_text().splitlines()[0]}")

        # Results carry over from an earlier run only if this is the same.
        self.subject = [self.digest_of_build(), *re.findall(r"^(?:GPU \d|driver).*", probed, re.MULTILINE)]

    def digest_of_build(self) -> str:
        digest = hashlib.sha256()
        for path in [*sorted(self.build.glob("libkiln.so.*"))[:1], self.build / "tests" / "kiln-tests"]:
            digest.update(path.read_bytes() if path.is_file() else b"")
        return digest.hexdigest()

    def flags_for_kiln(self) -> list[str]:
        """What a compiler needs to build a program with this build's library."""
        library = min(self.build.glob("libkiln.so.*"), default=self.build / "libkiln.so")
        return [
            f"-I{ROOT / 'src' / 'include'}",
            str(library),
            f"-Wl,-rpath,{self.build}",
            "-Wl,--allow-shlib-undefined",
        ]

    def has_library(self, name: str) -> bool:
        """The probe gives the version and the file of each library that it finds."""
        return any(re.fullmatch(rf"{name}: ([\d.]+|no version) \(.*\)", fact) for fact in self.facts)

    def program(self, name: str) -> str:
        return str(self.build / name)

    def file(self, name: str) -> str:
        return str(ROOT / name)

    def add_libraries(self, folders: list[str], first: bool = False) -> None:
        present = [self.environment.get("LD_LIBRARY_PATH", "")]
        ordered = folders + present if first else present + folders
        self.environment["LD_LIBRARY_PATH"] = ":".join(filter(None, ordered))

    def lend_spare_libraries(self, folder: Path) -> None:
        """A packed library may need a newer libc, so it stands in only for one that is missing or too old."""
        spares = sorted((ROOT / "spare").glob("*.so*"))
        if not spares:
            return
        folder.mkdir()
        self.add_libraries([str(folder)], first=True)
        programs = [str(path) for path in self.build.rglob("*") if path.is_file()]
        while True:
            lines = output_of(["ldd", *programs], self.environment)[1].splitlines()
            lacking = "\n".join(line.partition("(required by")[0] for line in lines if "not found" in line)
            wanted = [
                spare for spare in spares if spare.name in lacking and not (folder / spare.name).exists()
            ]
            if not wanted:
                return
            for spare in wanted:
                (folder / spare.name).symlink_to(spare)
