"""The REPL's Python, against the Python that runs this test."""

import math
import random
import struct
import warnings
from typing import Any

from harness import ProgramTest

EXPRESSIONS = r"""
-2 ** 2, 2 ** -1, 2 ** 3 ** 2, (-2) ** 3, -2 ** 63, 2 ** 64 - 1, 0 ** 0, 1 // 0.1, -0.0 % 3, 7 % -3, -7 // 2
0xFF, 0b101, 0o17, 1_000, 1_0.0_1e1_0, 1., .5, 1e3, 1E-3, 00, 1e400, 1e16, 1e-5, 123456789.125
True + True, True & False, True | 0, -True, ~5, 1 << 70, -9 >> 1, 5 >> 200, +False
1 < 2 < 3, 3 > 2 > 2, 1 == 1.0, 2 ** 53 + 1 == 2.0 ** 53, 2 ** 53 + 1 > 2.0 ** 53, 1 < 0 < undefined
float('nan') == float('nan'), float('nan') != float('nan'), float(' -Infinity '), float('1_0'), float(True)
0 or 'a', 1 and [], None or 0, not (), not 1 == 2, 0 and undefined, 1 if [] else 2 if 3 else 4
(), (1,), ((1)), [1, 2,], [[], [()]], (1, 2) + (3,), [0] * 3, 2 * (1, 2), [1] * -1, (*[1, 2], 3), [*'ab']
(1, 2) < (1, 3), (1, 2) == [1, 2], [1] <= [1, 0], 'a' < 'b', None is None, [] is not [], None == 0
2 in [1, 2], 3 not in (1, 2), 'ell' in 'hello', 'k' in {'k': 1}, {'a': 1, 'b': [2]} == {'b': [2], 'a': 1}
[0, 1, 2, 3][-1], [0, 1, 2, 3][::-1], (0, 1, 2, 3)[1:100], 'héllo'[1], 'héllo'[::-2], len('héllo'), [1][True]
'it\'s', "a\tb\n", '\x41\u00e9', 'say "x"', 'ab' * 2 + 'c', '#', str(1.0), str('a'), repr('a'), ..., None
{'a': 1, 'a': 2}, {'a': 1}['a'], list({'a': 1}.keys()), list({'a': 1}.values()), len({}), slice(1, None)
int(-2.7), int(' -12 '), int(True), bool(0.0), bool('0'), abs(-3), abs(-0.0), abs(True), float(), int()
list(range(3)), tuple(range(10, 0, -3)), max(1, 2.5), min([3, 1]), sum([1, 2.5]), tuple('ab'), max(*[1, 2])
(lambda: 1)(), (lambda x, y: x - y)(y=1, x=5), (lambda x: lambda y: x + y)(1)(2)
math.sqrt(2), math.floor(-1.5), math.ceil(1.2), math.pi, math.log(10), math.exp(1), -math.inf
"""

STATEMENTS = """
a = b = 2; a += 1; result = a, b
a, b = 1, 2; a, b = b, a; result = a, b
(a, [b, c]), d = (1, 'xy'), 4; result = a, b, c, d
a, *b, c = 1, 2, 3, 4; result = a, b, c
a = b = [1]; a += (2,); a[0] -= 5; result = b
a = b = (1,); a += (2,); result = a, b
a = 7; a //= 2; a **= 2; a %= 5; a <<= 3; a |= 1; a /= 2; result = a
d = {'x': 1}; d['y'] = 2; d['x'] *= 5; result = d
k = 1; f = lambda x: x + k; k = 10; result = f(1)
len = 3; del len; result = len('ab')
from math import sqrt as root; result = root(9)
"""


def random_expression(generator: random.Random, depth: int) -> str:
    if depth == 0:
        return generator.choice(["0", "1", "2", "3", "7", "0.0", "0.1", "2.5", "True", "False"])
    left, right = (random_expression(generator, generator.randrange(depth)) for _ in range(2))
    symbols = ["+", "-", "*", "/", "//", "%", "&", "|", "^", "<", "<=", "==", "!=", ">", ">=", "and", "or"]
    forms = [f"{left} {symbol} {right}" for symbol in symbols]
    forms += [f"-{left}", f"~{left}", f"not {left}", f"({left}) ** 2", f"({left}) ** -3", f"({left}) << 2"]
    text = generator.choice(forms)
    return f"({text})" if generator.random() < 0.3 else text


class Language(ProgramTest):
    def expect_as_python(self, expressions: list[str]) -> None:
        replies = self.replies("import math", *(f"repr(({text}))" for text in expressions))
        for text, reply in zip(expressions, replies[1:], strict=True):
            expected: dict[str, Any]
            try:
                with warnings.catch_warnings():
                    warnings.simplefilter("ignore")
                    expected = {"value": repr(eval(text, {"math": math}))}
            except SyntaxError:
                expected = {"kind": "syntax"}
            except (ArithmeticError, LookupError, TypeError, ValueError):
                expected = {"kind": "value"}
            reply.pop("error", None)
            self.assertEqual(reply, expected, text)

    def test_expressions_have_pythons_values(self) -> None:
        self.expect_as_python(EXPRESSIONS.strip().split("\n"))

    def test_random_arithmetic_has_pythons_precedence_types_and_errors(self) -> None:
        generator = random.Random(1)
        self.expect_as_python([random_expression(generator, 4) for _ in range(3000)])

    def test_every_slice_of_a_list_is_pythons(self) -> None:
        bounds = ["", "-9", "-2", "0", "1", "3", "9"]
        steps = ["", "-2", "-1", "0", "2"]
        self.expect_as_python([f"[0, 1, 2, 3][{a}:{b}:{c}]" for a in bounds for b in bounds for c in steps])

    def test_what_python_refuses_is_refused_with_the_same_kind(self) -> None:
        cases = "1 +|1 2|f(a=1, 2)|f(a=1, a=2)|[1, 2|1]|'a|012|1__0|1e|0x|a.|lambda x, x: 1|x[]|$|1 if 2|*[1]"
        cases += "|[1][1]|{}['a']|1 + 'a'|[1] + (1,)|1 < 'a'|len(1)|int('1.5')|float('x')|0 ** -1|1 << -1"
        cases += "|10.0 ** 400|int(1e400)|math.sqrt(-1)|(lambda x: x)()|(1)(2)|max([])|range(1, 2, 0)"
        self.expect_as_python(cases.split("|"))

    def test_statements_have_pythons_effects(self) -> None:
        lines = STATEMENTS.strip().split("\n")
        for line, value in zip(lines, self.values(*(f"{line}; repr(result)" for line in lines)), strict=True):
            variables: dict[str, Any] = {}
            exec(line, variables)
            self.assertEqual(value, repr(variables["result"]), line)

    def test_floats_read_back_to_the_same_bits(self) -> None:
        generator = random.Random(2)
        numbers = [struct.unpack("d", generator.randbytes(8))[0] for _ in range(500)]
        numbers = [number for number in numbers if math.isfinite(number)] + [5e-324, -0.0, 1e22, 1e23]
        as_list, as_tensor = self.values(f"{numbers}", f"torch.tensor({numbers}, dtype=torch.float64)")
        self.assertEqual(repr(as_list), repr(numbers))
        self.assertEqual(repr(as_tensor["data"]), repr(numbers))

    def test_unknown_names_are_name_errors(self) -> None:
        cases = {
            "nothing": "'nothing'",
            "torch.nothing(1)": "torch.nothing",
            "a.nothing": "'nothing'",
            "a.nothing = 1": "'nothing'",
            "a.sum(nothing=1)": "sum: no keyword 'nothing'",
            "a.max(1, nothing=1)": "max: no keyword 'nothing'",
            "import numpy": "'numpy'",
            ":nothing": ":help",
        }
        self.expect_errors("name", cases, setup="a = torch.empty(2)")

    def test_loops_and_bad_targets_are_syntax_errors(self) -> None:
        cases = {
            "for i in range(3): print(i)": "no loops",
            "[i for i in range(3)]": "no loops",
            "def f(): pass": "no loops",
            "f(x) = 1": "cannot assign",
            "a, b += 1": "cannot assign",
            "f'{1}'": "f-strings",
        }
        self.expect_errors("syntax", cases)

    def test_deep_nesting_is_refused(self) -> None:
        count = 50_000
        lines = ["(" * count + "1" + ")" * count, "[" * count + "]" * count, "-" * count + "1"]
        lines += ["1" + "+1" * count, "2" + "**2" * count, "a" + ".b" * count, "f" + "()" * count]
        lines += ["lambda: " * count + "1", "not " * count + "1", "1 if 1 else " * count + "1"]
        self.expect_errors("syntax", dict.fromkeys(lines, "too deeply"))

    def test_values_without_end_are_refused(self) -> None:
        cases = {
            "f = lambda: f(); f()": "nested",
            "a = [0]; a[0] = a; b = [0]; b[0] = b; a == b": "nested",
            "a": "nested",
            "torch.tensor(a)": "nested",
            "a[0] = b[0] = 0; [0] * 10 ** 12": "limit",
            "range(10 ** 12)": "limit",
            "2 ** 10 ** 10": "128 bits",
        }
        self.expect_errors("value", cases)

    def test_a_long_chain_of_lists_is_freed(self) -> None:
        self.assertEqual(self.values("a = []", "a = [[[[a]]]];" * 20_000, "a = 1", "a")[-1], 1)
