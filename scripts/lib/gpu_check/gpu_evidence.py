"""The output folder: a log and the results so far, both written as the run goes, and the report."""

import json
import re
import sys
import threading
from collections import Counter
from dataclasses import asdict, replace
from pathlib import Path

from gpu_checks import Check
from gpu_jobs import FAILED, PASSED, SKIPPED, UNFINISHED, Result
from gpu_machine import Machine

FORMAT_VERSION = 1
MOST_LOG_CHARACTERS = 12_000_000
MOST_SHOWN_FAILURES = 4
VENDOR_LINE = r"kiln: (cuBLASLt|cuDNN|no library)\b.*"


def write_whole(path: Path, text: str) -> None:
    """A run that is killed leaves the old file or the new one."""
    partial = path.with_name(path.name + ".partial")
    partial.write_text(text)
    partial.replace(path)


def shortened(text: str, most: int) -> str:
    return text if len(text) <= most else f"{text[: most // 2]}\n...\n{text[-most // 2 :]}"


class Evidence:
    def __init__(self, folder: Path, report: Path | None, machine: Machine, checks: list[Check]) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self.machine, self.checks = machine, checks
        self.report_file = report or folder / "report.md"
        self.results_file, self.log_file = folder / "results.json", folder / "log.txt"
        self.logged = self.log_file.stat().st_size if self.log_file.exists() else 0
        self.lock = threading.Lock()
        self.results = self.read_results()
        self.write_report()

    def read_results(self) -> dict[str, Result]:
        if not self.results_file.exists():
            return {}
        try:
            stored = json.loads(self.results_file.read_text())
            if stored["version"] != FORMAT_VERSION:
                raise ValueError(f"it has version {stored['version']}")
            if stored["subject"] == self.machine.subject:
                return {name: Result(**result) for name, result in stored["results"].items()}
        except (ValueError, KeyError, TypeError, AttributeError) as error:
            sys.exit(f"gpu-check: cannot continue from {self.results_file} ({error}); use another --output")
        print("the results so far are of another build or GPU, so everything runs again", flush=True)
        return {}

    def log(self, job: str, line: str) -> None:
        with self.lock:
            if self.logged > MOST_LOG_CHARACTERS:
                return
            with self.log_file.open("a") as file:
                self.logged += file.write(f"[{job}] {line}\n")
                if self.logged > MOST_LOG_CHARACTERS:
                    file.write("The log is full. The report goes on.\n")

    def add(self, job: str, result: Result) -> None:
        # The log has the rest. Thousands of served calls would bury a failure.
        lines = result.output.splitlines()
        vendors = [line for line in lines if re.match(VENDOR_LINE, line) and " served " not in line]
        others = [line for line in lines if not re.match(VENDOR_LINE, line)]
        output = "\n".join([shortened("\n".join(others), 20_000), *vendors[-100:]])
        with self.lock:
            self.results[job] = replace(result, output=output)
            results = {name: asdict(each) for name, each in self.results.items()}
            stored = {"version": FORMAT_VERSION, "subject": self.machine.subject, "results": results}
            write_whole(self.results_file, json.dumps(stored, indent=1))
            self.write_report()

    def results_of(self, check: Check) -> dict[str, Result]:
        return {job.name: self.results.get(job.name, Result(UNFINISHED)) for job in check.jobs}

    def status_of(self, check: Check) -> str:
        statuses = {result.status for result in self.results_of(check).values()}
        ranked = [status for status in (FAILED, UNFINISHED, PASSED) if status in statuses]
        return SKIPPED if check.skipped or not ranked else ranked[0]

    def row_of(self, check: Check) -> str:
        results = list(self.results_of(check).values())
        counts = {
            "cases passed": sum(each.cases_passed for each in results),
            "not run: they need a C++ compiler": sum(each.cases_without_compiler for each in results),
            "targets missed": sum(each.output.count("MISSED |") for each in results),
            f"of {len(results)} parts to go": sum(each.status == UNFINISHED for each in results),
        }
        notes = [
            *dict.fromkeys(each.note for each in results),
            check.caveat,
            *(f"{count} {what}" for what, count in counts.items() if count),
        ]
        note = check.skipped or "; ".join(filter(None, notes))
        return f"| {check.name} | {self.status_of(check)} | {sum(r.seconds for r in results):.0f} | {note} |"

    def vendor_section(self) -> list[str]:
        output = "\n".join(result.output for result in self.results.values())
        totals: Counter[tuple[str, str]] = Counter()
        for library, served, refused in re.findall(r"kiln: (\w+): (\d+) calls served, (\d+) refused", output):
            totals.update({(library, "served"): int(served), (library, "refused"): int(refused)})
        if not totals:
            return []
        lines = [
            "",
            "## Calls to NVIDIA's libraries",
            "",
            "| library | served | refused |",
            "| --- | ---: | ---: |",
        ]
        lines += [
            f"| {name} | {totals[name, 'served']} | {totals[name, 'refused']} |"
            for name in ("cuBLASLt", "cuDNN")
        ]
        reasons = Counter(re.findall(r"kiln: (\w+) refused .*?: (.*)", output))
        lines += [
            "",
            *(
                f"- {name} refused {count} of the calls that log.txt names: {why}"
                for (name, why), count in reasons.items()
            ),
        ]
        return lines + [f"- {text}" for text in dict.fromkeys(re.findall(r"kiln: (no library .*)", output))]

    def details_of(self, check: Check) -> list[str]:
        results = self.results_of(check).items()
        shown = [(name, each) for name, each in results if check.is_report or each.status == FAILED]
        lines = []
        for name, result in shown[:MOST_SHOWN_FAILURES]:
            if text := result.output.strip():
                is_markdown = check.is_report and result.status != FAILED
                lines += ["", f"## {name}", "", text if is_markdown else f"````\n{text}\n````"]
        if others := [name for name, _ in shown[MOST_SHOWN_FAILURES:]]:
            lines += ["", f"These failed too, and log.txt has their output: {', '.join(others)}."]
        return lines

    def write_report(self) -> None:
        lines = ["# kiln GPU check", ""]
        if self.machine.is_simulated:
            lines += [
                "**This ran on the simulated driver. It qualifies no GPU, and its times mean nothing.**",
                "",
            ]
        lines += [f"- {fact}" for fact in self.machine.facts]
        lines += ["", "| check | result | seconds | notes |", "| --- | --- | ---: | --- |"]
        lines += [self.row_of(check) for check in self.checks]
        lines += self.vendor_section()
        lines += [line for check in self.checks for line in self.details_of(check)]
        write_whole(self.report_file, "\n".join(lines) + "\n")
