"""The fine-tuning example's reader of tables, which needs no PyTorch."""

import sys
from pathlib import Path

from harness import ProgramTest

sys.path.append(str(Path(__file__).resolve().parents[2] / "examples/finetune"))
from labelled import DataError, Labelled
from texts import read_table

TEXTS = ['"Très" bon, oui', "two\nlines; here", "dull", "bad"]
PLAIN = 'text,label\n"""Très"" bon, oui",good\n"two\nlines; here",good\ndull,poor\nbad,poor\n'


class Tables(ProgramTest):
    def read(self, content, encoding=None):
        path = self.folder() / "reviews.csv"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_table(path, "text", "label", encoding)

    def test_every_way_of_saving_gives_the_same_examples(self) -> None:
        def separated(delimiter):
            return PLAIN.replace(",", delimiter).replace(f"bon{delimiter}", "bon,")

        forms = [
            PLAIN,
            PLAIN.encode("utf-8-sig"),
            PLAIN.replace("\n", "\r\n"),
            PLAIN.replace("\n", "\r"),
            separated("\t").encode("utf-16"),
            "sep=;\n" + separated(";"),
            separated(", "),
            'Reviews of "May\n\n' + PLAIN.replace("text,label", '"Text"," Label ",,') + "\n,,\n",
            PLAIN.replace("dull", "\n\ufefftext,label\ndull"),
        ]
        for form in forms:
            with self.subTest(form):
                examples = self.read(form)
                self.assertEqual(examples.items, TEXTS)
                self.assertEqual((examples.classes, examples.labels), (["good", "poor"], [0, 0, 1, 1]))
        self.assertEqual(self.read(PLAIN.encode("cp1252"), "cp1252").items, TEXTS)

    def test_quotes_in_a_file_that_quotes_nothing_join_no_rows(self) -> None:
        for texts in (['"open', 'close"', "c", "d"], ['"a" b', "b", "c", "d"]):
            rows = [f"{row}\t{row % 2}\t{text}\n" for row, text in enumerate(texts)]
            self.assertEqual(self.read("id\tlabel\ttext\n" + "".join(rows)).items, texts)

    def test_faults_are_named(self) -> None:
        cases = {
            "": "no header",
            "review,stars\nfine,5\n": "starts with 'review,stars'",
            "text,label,text\n": "once each",
            PLAIN + "yes, really,good\n": "line 7: it has too many fields",
            PLAIN + "lonely\n": "line 7: it has no label",
            PLAIN + ",good\n": "line 7: it has no text",
            PLAIN + '"open,good\nmore,poor\n': "line 7: unexpected end",
            PLAIN + "fine,Good\n": "'good' and 'Good' look like one class",
            PLAIN + "fine,godo\n": "single example, such as 'godo'",
            PLAIN.replace("poor", "good"): "two classes",
            PLAIN.encode("cp1252"): "--encoding",
            b"PK\3\4": "workbook",
        }
        for content, words in cases.items():
            with self.subTest(words), self.assertRaisesRegex(DataError, words):
                self.read(content)

    def test_numbers_keep_their_order_and_every_class_is_held_out(self) -> None:
        examples = Labelled([""] * 32, ["10"] * 20 + ["9"] * 10 + ["-1"] * 2)
        self.assertEqual(examples.classes, ["-1", "9", "10"])
        training, held_out = examples.split()
        self.assertEqual(sorted(training + held_out), list(range(32)))
        self.assertEqual(sorted(examples.labels[row] for row in held_out), [0, 1, 1, 2, 2, 2, 2])
