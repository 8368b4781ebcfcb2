"""Adds up Meson's test logs, counting the cases inside each doctest and unittest program."""

import argparse
import json
import re
import sys
from collections import Counter
from pathlib import Path
from typing import Any


def skip_reasons(output: str) -> list[str]:
    """One for each skipped case, in the form that a verbose unittest and tests/support/skip.cpp print."""
    return re.findall(r" \.\.\. skipped ['\"](.*)['\"]$", output, re.MULTILINE)


def reported_cases(output: str) -> Counter[str]:
    """What a test program says of itself; empty if it never got that far."""
    # doctest also counts as skipped the cases that belong to other shards, so that number is no use.
    if found := re.findall(r"test cases: *\d+ \| *(\d+) passed \| *(\d+) failed", output):
        return Counter(passed=int(found[-1][0]), failed=int(found[-1][1]), skipped=len(skip_reasons(output)))
    if found := re.findall(r"^Ran (\d+) tests? in .*\n\n(.*)", output, re.MULTILINE):
        total, verdict = found[-1]
        notes = {name: int(count) for name, count in re.findall(r"(\w+)=(\d+)", verdict)}
        failed = notes.get("failures", 0) + notes.get("errors", 0)
        skipped = notes.get("skipped", 0)
        return Counter(passed=max(int(total) - failed - skipped, 0), failed=failed, skipped=skipped)
    return Counter()


def output_of(result: dict[str, Any]) -> str:
    return f"{result.get('stdout', '')}{result.get('stderr', '')}"


def count(result: dict[str, Any], cuda_required: bool) -> Counter[str]:
    output = output_of(result)
    if result["result"] == "SKIP":
        reason = output.strip().rpartition("\n")[2].removeprefix("skipped: ")
        # Meson puts a test's suites before its name: "kiln:cpu+cuda / name".
        refused = cuda_required and "cuda" in re.split(r"[:+]", result["name"].partition(" ")[0])
        print(f"{'REQUIRED but skipped' if refused else 'skipped'}: {result['name']}: {reason}")
        return Counter(failed=1) if refused else Counter(skipped=1)
    cases = reported_cases(output)
    if result["result"] in ("OK", "EXPECTEDFAIL"):
        return cases if cases and not cases["failed"] else Counter(passed=1)
    print(f"FAILED: {result['name']}")
    # A program can crash, or leak, after all its cases have passed.
    cases["failed"] = max(cases["failed"], 1)
    return cases


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cuda", choices=["optional", "required"], default="optional")
    parser.add_argument("logs", nargs="+", type=Path)
    arguments = parser.parse_args()

    total: Counter[str] = Counter()
    reasons: Counter[str] = Counter()
    for log in arguments.logs:
        lines = log.read_text().splitlines() if log.exists() else []
        if not lines:
            print(f"FAILED: no test ran in {log.parent.parent}")
            total["failed"] += 1
        for result in map(json.loads, lines):
            total += count(result, arguments.cuda == "required")
            reasons.update(skip_reasons(output_of(result)))
    for reason, cases in reasons.most_common():
        print(f"skipped: {cases} {'case' if cases == 1 else 'cases'}: {reason}")
    print(f"{total['passed']} passed, {total['failed']} failed, {total['skipped']} skipped")
    return 1 if total["failed"] else 0


if __name__ == "__main__":
    sys.exit(main())
