"""What the machine under test has: its GPUs, NVIDIA's libraries, PyTorch and compute-sanitizer."""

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

ASK_PYTORCH = """
import glob, importlib.util, json, sys, torch
folders = [folder for path in sys.path for folder in sorted(glob.glob(glob.escape(path) + "/nvidia/*/lib"))]
has_models = all(map(importlib.util.find_spec, ["torchvision", "safetensors"]))
print(json.dumps([torch.__version__, torch.cuda.is_available(), has_models, folders]))
"""


def output_of(command: list[str], environment: dict[str, str] | None = None) -> tuple[bool, str]:
    """Whether it succeeded, and what it said."""
    try:
        result = subprocess.run(
            command, env=environment, capture_output=True, text=True, errors="replace", timeout=90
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
        self.build = build
        self.environment = {"KILN_CACHE_DIR": str(scratch / "kernels"), **os.environ}
        if not self.environment.get("KILN_DEVICE", "").startswith("cuda"):
            self.environment["KILN_DEVICE"] = "cuda"
        if simulate:
            self.add_libraries([str(build / "tests" / "simulator")], first=True)
            self.environment["KILN_LINEINFO"] = "1"
        self.lend_spare_libraries(scratch / "libraries")
        self.sanitizer = find_sanitizer()

        has_pytorch, answer = output_of([python, "-c", ASK_PYTORCH])
        nothing: tuple[str, bool, bool, list[str]] = ("", False, False, [])
        version, has_cuda, has_models, folders = (
            json.loads(answer.splitlines()[-1]) if has_pytorch else nothing
        )
        self.add_libraries(folders)
        self.works, probed = output_of([self.program(PROBE)], self.environment)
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
