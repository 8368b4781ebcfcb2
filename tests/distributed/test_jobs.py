"""test_jobs.py BUILD TEST_CLASS: starts jobs of several ranks on this machine, and judges how they end."""

import ctypes
import fcntl
import os
import re
import shutil
import signal
import socket
import struct
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

sys.path.append(str(Path(__file__).resolve().parents[1] / "repl"))
from fashion_data import write_data
from finetune_data import read_tensors, write_folder

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(sys.argv[1]).resolve()
PROGRAM = str(BUILD / "tests/distributed/kiln-distributed-tests")
SETTINGS = (ROOT / "scripts/lib/local-mpi.env").read_text().splitlines()
ENVIRONMENT = {
    # The suite itself may run inside a Slurm job.
    **{name: value for name, value in os.environ.items() if not name.startswith(("SLURM_", "PMI"))},
    **dict(line.split("=", 1) for line in SETTINGS if not line.startswith("#")),
    "OMPI_MCA_odls_base_sigkill_timeout": "0",
    "OMP_NUM_THREADS": "1",
    "KILN_DISTRIBUTED_TIMEOUT": "120",
    # Open MPI leaks, and so on purpose does a group that has failed.
    "LSAN_OPTIONS": "detect_leaks=0",
}


def keep_only_loopback() -> None:
    """mpirun listens on every interface whatever it is told, so where we may, we show it no other."""
    clone_newnet, set_interface_flags, is_up = 0x40000000, 0x8914, 1
    if ctypes.CDLL(None).unshare(clone_newnet) == 0:
        with socket.socket() as handle:
            fcntl.ioctl(handle, set_interface_flags, struct.pack("16sH22x", b"lo", is_up))


def mpirun(ranks: int, program: str = PROGRAM) -> list[str]:
    return ["mpirun", "-n", str(ranks), "--bind-to", "none", program]


def nccl_only(ranks: int) -> list[str]:
    return [PROGRAM, f"--nccl-ranks={ranks}"]


def weights_of(output: str) -> list[list[float]]:
    return [[float(word) for word in line.split()] for line in re.findall(r"weights: (.*)", output)]


class Jobs(unittest.TestCase):
    def setUp(self) -> None:
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.folder = Path(folder.name)
        self.checkpoint = str(self.folder / "checkpoint.safetensors")

    def output_of(self, command: list[str], succeeds: bool = True, **variables: str) -> str:
        ranks_output = Path(tempfile.mkdtemp(dir=self.folder))
        if command[0] == "mpirun":
            # It would mix the ranks' lines, now and then in the middle of one.
            command = ["mpirun", "--output-filename", f"{ranks_output}:nocopy", *command[1:]]
        with subprocess.Popen(
            command,
            env=ENVIRONMENT | variables,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        ) as job:
            try:
                output = job.communicate(timeout=400)[0]
            finally:
                # Unlike SIGKILL, this has mpirun end its ranks.
                job.terminate()
        output += "".join(file.read_text() for file in sorted(ranks_output.rglob("std*")))
        self.assertNotIn("without the communicator's context", output)
        self.assertEqual(job.returncode == 0, succeeds, f"{command}\n{output}")
        return output

    def check_suite(self, launcher: list[str], **variables: str) -> None:
        self.assertIn("Status: SUCCESS", self.output_of(launcher, True, **variables))

    def train(self, launcher: list[str], steps: int, **variables: str) -> str:
        return self.output_of(
            [*launcher, "--scenario", "train", self.checkpoint, str(steps)], True, **variables
        )

    def check_same_weights(self, output: str, ranks: int, expected: list[float]) -> None:
        weights = weights_of(output)
        self.assertEqual(weights, [weights[0]] * ranks)
        self.assertLess(max(abs(a - b) for a, b in zip(weights[0], expected, strict=True)), 1e-5)

    def check_mishap(self, launcher: list[str], mishap: str, message: str) -> None:
        """The job ends in its second step, and leaves the first one's checkpoint."""
        with self.subTest(mishap):
            Path(self.checkpoint).unlink(missing_ok=True)
            output = self.output_of([*launcher, "--scenario", "train", self.checkpoint, "2", mishap], False)
            self.assertRegex(output, message)
            self.assertIn("resumed at step 1", self.train([PROGRAM], 1))


class Alone(Jobs):
    def test_a_world_of_one_passes_the_suite(self) -> None:
        self.check_suite([PROGRAM])

    def test_a_world_of_one_opens_no_mpi(self) -> None:
        batch_script = {"SLURM_NTASKS": "8", "SLURM_PROCID": "0"}
        for variables in [{}, batch_script, {"SLURM_STEP_NUM_TASKS": "1", "PMIX_RANK": "0"}]:
            output = self.output_of([PROGRAM, "--scenario", "introduce"], True, LD_DEBUG="files", **variables)
            self.assertIn("rank 0 of 1 on cpu", output)
            self.assertIn("libkiln-distributed", output)
            self.assertNotIn("libmpi", output)

    def test_bad_variables_are_named(self) -> None:
        for name, value, message in [
            ("SLURM_STEP_NUM_TASKS", "4", "srun --mpi=pmix"),
            ("OMPI_COMM_WORLD_SIZE", "two", "got 'two'"),
            ("KILN_DISTRIBUTED_TIMEOUT", "0", "positive number of seconds"),
        ]:
            output = self.output_of([PROGRAM, "--scenario", "introduce"], False, **{name: value})
            self.assertRegex(output, f"{name}: .*{message}")


class Mpi(Jobs):
    def test_two_and_four_ranks_pass_the_suite(self) -> None:
        self.check_suite(mpirun(2))
        self.check_suite(mpirun(4))

    def test_a_host_passes_its_own_communicators(self) -> None:
        output = self.output_of(mpirun(4, str(BUILD / "tests/distributed/host")))
        self.assertIn("call MPI_Init first", output)
        self.assertIn("MPI_COMM_NULL", output)
        for rank, total in enumerate([2, 4, 2, 4]):
            self.assertIn(f"{rank} is rank {rank // 2} of 2, sum {total} of 6, heard {rank ^ 2}", output)


class MpiJobs(Jobs):
    def test_a_checkpoint_resumes_at_any_world_size(self) -> None:
        expected = weights_of(self.train([PROGRAM], 6))[0]
        Path(self.checkpoint).unlink()
        self.train(mpirun(2), 2)
        seeds = dict(re.findall(r"rank (\d) resumed at step 2 with seed (\d+)", self.train(mpirun(3), 4)))
        self.assertEqual((seeds["0"], seeds["1"], len(set(seeds.values()))), ("7", "8", 3))
        self.check_same_weights(self.train([PROGRAM], 6), 1, expected)

    def test_ranks_start_on_one_cold_cache_and_from_one_bundle(self) -> None:
        manifest, bundle = str(self.folder / "manifest"), str(self.folder / "bundle")
        cache = str(self.folder / "cache")
        cold = self.train(mpirun(2), 2, KILN_CACHE_DIR=cache)
        Path(self.checkpoint).unlink()
        self.assertEqual(
            weights_of(self.train(mpirun(2), 2, KILN_CACHE_DIR=cache, KILN_COMPILE="never")), weights_of(cold)
        )
        Path(self.checkpoint).unlink()
        # One process records what several will need.
        alone = self.train([PROGRAM], 2, KILN_CACHE_DIR=cache, KILN_RECORD=manifest)
        self.check_same_weights(cold, 2, weights_of(alone)[0])

        self.output_of([str(BUILD / "src/cli/kiln-cache"), "build", manifest, "-o", bundle])
        Path(self.checkpoint).unlink()
        shutil.rmtree(cache)
        warm = self.train(mpirun(4), 2, KILN_CACHE_DIR=cache, KILN_BUNDLE=bundle, KILN_COMPILE="never")
        self.check_same_weights(warm, 4, weights_of(alone)[0])

    def test_a_rank_that_fails_ends_the_job_with_the_cause(self) -> None:
        self.check_mishap(mpirun(2), "dies", r"rank 1 .*signal 9")
        self.check_mishap(mpirun(2), "throws", "a bad sample")
        self.check_mishap(mpirun(2), "leaves", "rank 1 has left the group")
        self.check_mishap(mpirun(3), "stalls", "timed out after 1 s waiting for rank 1;")
        self.check_mishap(mpirun(2), "stalls-in-backward", "timed out after 1 s waiting for rank 1;")

    def test_a_rank_that_never_joins_or_never_exits_ends_the_job(self) -> None:
        output = self.output_of(
            [*mpirun(2), "--scenario", "never-joins"], False, KILN_DISTRIBUTED_TIMEOUT="1"
        )
        self.assertIn("timed out after 1 s waiting for all ranks to start MPI", output)
        output = self.output_of([*mpirun(2), "--scenario", "never-exits"], False)
        self.assertIn("timed out after 0.5 s waiting for all ranks to exit", output)


class Examples(Jobs):
    def test_fashion_mnist_learns_on_ranks_that_do_not_divide_it_and_resumes_on_fewer(self) -> None:
        write_data(self.folder, training=44, test=12)
        program = str(BUILD / "examples/fashion_mnist/fashion_mnist")
        arguments = ["--data", str(self.folder), "--checkpoint", self.checkpoint, "--batch", "9", "--epochs"]
        output = self.output_of([*mpirun(3, program), *arguments, "3"])
        output += self.output_of([*mpirun(2, program), *arguments, "6"])
        self.assertIn("rank 2 of 3", output)
        self.assertEqual(re.findall(r"epoch (\d)/\d  loss", output), list("123456"))
        self.assertEqual(re.findall(r"accuracy (\S+)", output)[-1], "100.00%")

    def test_resnet50_prints_one_line_for_all_ranks(self) -> None:
        arguments = ["speed", "--ddp", "--batch", "2", "--size", "32", "--iterations", "1", "--warmups", "0"]
        output = self.output_of([*mpirun(2, str(BUILD / "examples/resnet50/kiln-resnet50")), *arguments])
        lines = re.findall(r"kiln resnet50 time: [\d.]+ms \(= [\d.]+ms / 1, (.*)", output)
        self.assertEqual(lines, ["input_shape=[2, 3, 32, 32], ddp, world size=2)"])


class Finetune(Jobs):
    def command(self, ranks: int, *arguments: str) -> list[str]:
        program = str(BUILD / "examples/finetune/kiln-finetune")
        return [*(mpirun(ranks, program) if ranks > 1 else [program]), str(self.folder), *arguments]

    def test_ranks_with_uneven_shares_learn_what_one_learns(self) -> None:
        # In eval mode no rank has dropout masks or batch statistics of its own.
        write_folder(self.folder, trained="eval.pt2")
        results = []
        for ranks in (1, 2):
            output = self.output_of(self.command(ranks, "--restart", "--epochs", "2"))
            weights = read_tensors(self.folder / "tuned.safetensors").values()
            scores = re.findall(r"(?:  loss|held-out loss|accuracy) ([\d.]+)(?=%|,|  held)", output)
            self.assertEqual(len(scores), 8)
            results.append([value for tensor in weights for value in tensor] + [float(x) for x in scores])
        for alone, shared in zip(*results, strict=True):
            self.assertAlmostEqual(alone, shared, delta=2e-4)
        output = self.output_of(self.command(2, "--restart", "--batch", "2"), succeeds=False)
        self.assertIn("2 ranks cannot share a batch of 1", output)

    def test_a_signal_stops_all_ranks_and_they_resume_to_the_same_bits(self) -> None:
        write_folder(self.folder)
        command = self.command(2, "--epochs", "1000000")
        with subprocess.Popen(
            command, env=ENVIRONMENT, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, text=True
        ) as job:
            next(line for line in job.stdout if line.startswith("epoch"))
            job.send_signal(signal.SIGUSR1)
            [steps] = re.findall(r"stopped after step (\d+)", job.stdout.read())
        self.output_of([*command, "--stop-after", "3"], succeeds=False)
        resumed = read_tensors(Path(self.checkpoint))
        self.assertEqual(resumed["extra.step"], [int(steps) + 3])
        self.output_of([*command, "--restart", "--stop-after", str(int(steps) + 3)], succeeds=False)
        self.assertEqual(read_tensors(Path(self.checkpoint)), resumed)


class Nccl(Jobs):
    """On simulated GPUs, without MPI."""

    def test_one_and_four_ranks_pass_the_suite(self) -> None:
        self.check_suite(nccl_only(1))
        self.check_suite(nccl_only(4), KILN_SIM_DEVICES="4")

    def test_a_rank_that_fails_ends_the_job_with_the_cause(self) -> None:
        for mishap in ["dies", "stalls"]:
            self.check_mishap(nccl_only(2), mishap, "timed out after 1 s waiting for the other ranks in NCCL")
        output = self.output_of(
            [*nccl_only(2), "--scenario", "never-joins"], False, KILN_DISTRIBUTED_TIMEOUT="0.5"
        )
        self.assertIn("from_nccl: on rank 0 of 2, timed out after 0.5 s", output)

    def test_a_version_that_hangs_without_blocking_is_run_blocking_and_still_times_out(self) -> None:
        faulty = {"KILN_SIM_NCCL": "22602"}
        self.assertEqual(len(weights_of(self.train(nccl_only(2), 2, **faulty))), 2)
        introduce = [*nccl_only(2), "--scenario", "introduce"]
        self.assertIn("hangs at random", self.output_of(introduce, False, KILN_NCCL_BLOCKING="0", **faulty))
        self.assertIn("got 'yes'", self.output_of(introduce, False, KILN_NCCL_BLOCKING="yes"))
        stalls = [*nccl_only(2), "--scenario", "train", self.checkpoint, "3", "stalls"]
        self.assertIn("timed out after 1 s", self.output_of(stalls, False, KILN_NCCL_BLOCKING="1"))
        never_joins = [*nccl_only(2), "--scenario", "never-joins"]
        output = self.output_of(never_joins, False, KILN_DISTRIBUTED_TIMEOUT="0.5", **faulty)
        self.assertIn("from_nccl: on rank 0 of 2, timed out after 0.5 s", output)

    def test_the_simulated_nccl_fails_on_mismatched_calls(self) -> None:
        output = self.output_of([str(BUILD / "tests/distributed/nccl-misuse")])
        self.assertRegex(output, r"mismatched calls: rank 0 is in ncclAllReduce\(count 4.*rank 1 .*count 5")
        for rank in range(2):
            self.assertIn(f"rank {rank}: done\nrank {rank}: failed", output)


class NcclWithMpi(Jobs):
    def test_two_ranks_pass_the_suite(self) -> None:
        self.check_suite(mpirun(2))

    def test_a_stall_inside_nccl_ends_the_job(self) -> None:
        self.check_mishap(mpirun(2), "stalls-in-backward", "timed out after 1 s waiting for")

    def test_ranks_without_a_gpu_each_are_refused(self) -> None:
        self.assertIn("GPU of its own", self.output_of([*mpirun(2), "--scenario", "one-gpu"], False))
        output = self.output_of([*mpirun(3), "--scenario", "introduce"], False)
        self.assertIn("local rank 2 needs a GPU of its own, but there are 2", output)


if __name__ == "__main__":
    keep_only_loopback()
    unittest.main(argv=[sys.argv[0], *sys.argv[2:]])
