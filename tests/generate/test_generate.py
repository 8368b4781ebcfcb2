"""test_generate.py PROGRAM: examples/generate against the answers of transformers and tokenizers in data/."""

import json
import shutil
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

PROGRAM = sys.argv.pop(1)
DATA = Path(__file__).parent / "data"
ANSWERS = json.loads((DATA / "answers.json").read_text())
BASE = json.loads((DATA / "tokenizer.json").read_text(encoding="utf-8"))
FIRST, SECOND = ANSWERS["greedy"]


def numbers(output):
    return [[int(word) for word in line.split()] for line in output.splitlines()]


class Case(unittest.TestCase):
    def setUp(self):
        self.folder = Path(tempfile.mkdtemp())
        self.addCleanup(shutil.rmtree, self.folder)

    def run_program(self, *arguments, status=0, given=b""):
        result = subprocess.run([PROGRAM, *arguments], capture_output=True, input=given)
        self.assertEqual(result.returncode, status, result.stderr)
        return result.stdout.decode(), result.stderr.decode()


class Tokenizers(Case):
    def tokenize(self, parts, *texts, **options):
        path = self.folder / "tokenizer.json"
        path.write_text(json.dumps(BASE | parts | {"model": BASE["model"] | parts.get("model", {})}))
        return self.run_program("--tokenize", "--tokenizer", path, *texts, **options)

    def test_ids_are_those_of_the_real_tokenizer(self):
        for name, case in ANSWERS["tokenizers"].items():
            with self.subTest(name):
                self.assertEqual(numbers(self.tokenize(case["parts"], *ANSWERS["texts"])[0]), case["ids"])

    def test_what_is_not_supported_is_named(self):
        bad_split = {"type": "Split", "pattern": {"Regex": "(a"}, "behavior": "Isolated", "invert": False}
        for parts, cause in [
            ({"model": {"type": "Unigram"}}, "Unigram"),
            ({"model": {"byte_fallback": True}}, "byte_fallback"),
            ({"model": {"dropout": 0.1}}, "dropout"),
            ({"model": {"merges": ["a zzz"]}}, "zzz"),
            ({"model": {"vocab": {"a": -1}}}, "token id -1"),
            ({"normalizer": {"type": "Precompiled"}}, "Precompiled"),
            ({"pre_tokenizer": {"type": "Metaspace"}}, "Metaspace"),
            ({"pre_tokenizer": None}, "ByteLevel"),
            ({"pre_tokenizer": bad_split}, "(a"),
            ({"post_processor": {"type": "BertProcessing"}}, "BertProcessing"),
            ({"decoder": {"type": "WordPiece"}}, "WordPiece"),
        ]:
            with self.subTest(cause):
                error = self.tokenize(parts, "a", status=1)[1]
                self.assertIn(cause, error)
                self.assertIn("tokenizer.json", error)

    def test_text_must_be_utf8(self):
        self.assertIn("not UTF-8 at byte 3", self.tokenize({}, "-", given=b"caf\xe9", status=1)[1])


class Answers(Case):
    def generate(self, *arguments, model=DATA / "decoder.pt2", **options):
        return self.run_program("--model", model, *arguments, **options)

    def test_two_conversations_get_the_greedy_tokens_until_the_cache_is_full(self):
        prompts = [FIRST["prompt"], SECOND["prompt"]]
        for name in ("decoder.pt2", "stock.pt2"):
            output, notes = self.generate("--temperature=0", "--ids", *prompts, model=DATA / name)
            self.assertEqual(numbers(output), [FIRST["ids"], SECOND["ids"]])
            self.assertEqual(notes.count("the cache is full"), 2)
            self.assertIn("tokens per second", notes)

    def test_the_text_has_whole_characters_and_chunks_change_nothing(self):
        output, _ = self.generate("--temperature=0", "--chunk=1", "-", given=SECOND["prompt"].encode())
        self.assertEqual(output, SECOND["text"] + "\n")

    def test_a_chat_form_surrounds_the_prompt_and_ends_the_answer(self):
        for name in ("decoder.pt2", "tokenizer.json"):
            shutil.copy(DATA / name, self.folder)
        stop = FIRST["ids"][3]
        spelling = next(text for text, number in BASE["model"]["vocab"].items() if number == stop)
        form = {"before": "The ", "after": " door", "stop": [spelling]}
        (self.folder / "decoder.chat.json").write_text(json.dumps(form))
        output, notes = self.generate("--temperature=0", "--ids", "kiln's", model=self.folder / "decoder.pt2")
        self.assertEqual(numbers(output), [FIRST["ids"][: FIRST["ids"].index(stop)]])
        self.assertIn("complete", notes)

    def test_a_seed_repeats_an_answer(self):
        options = ["--temperature=1", "--max-tokens=6", "--ids", FIRST["prompt"]]
        first, again, other = (numbers(self.generate(f"--seed={n}", *options)[0])[0] for n in (1, 1, 2))
        self.assertEqual(len(first), 6)
        self.assertEqual(first, again)
        self.assertNotEqual(first, other)

    def test_perplexity(self):
        output, _ = self.generate("--perplexity", FIRST["prompt"], SECOND["prompt"])
        for line, case in zip(output.splitlines(), (FIRST, SECOND), strict=True):
            self.assertAlmostEqual(float(line.split()[1]) / case["perplexity"], 1, places=3)

    def test_bad_input_names_its_cause(self):
        self.assertIn("has room for 32", self.generate("x " * 40, status=1)[1])
        self.assertIn("no tokens", self.generate("", status=1)[1])
        self.assertIn("top-p", self.generate("--top-p=0", "a", status=1)[1])
        self.assertIn("temperature", self.generate("--temperature=nan", "a", status=1)[1])
        other = {"model": DATA.parents[1] / "model/data/text.pt2", "status": 1}
        self.assertIn("input_ids", self.generate("--tokenizer", DATA / "tokenizer.json", "a", **other)[1])


unittest.main()
