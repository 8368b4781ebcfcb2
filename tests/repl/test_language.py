"""The REPL's Python, against the Python that runs this test."""

import math
import random
import struct
from typing import Any

from as_python import PythonTest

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
[i * j for i in range(4) if i if i != 2 for j in range(i)], [[j for j in range(i)] for i in range(3)]
{k: v for k, v in zip('abc', range(9)) if v}, sum(i * i for i in range(4)), [a + b for a, *_, b in ['xyz']]
[f() for f in [lambda: i for i in range(3)]], (lambda k: [k * i for i in range(3)])(2), [x for x in [] if y]
any(1 / i for i in [1, 0]), all(1 / (i - 1) + 1 for i in range(2)), any([]), all(()), 2 in (i for i in [2])
list(enumerate('ab', 1)), list(zip([1, 2], 'abc')), list(zip()), list(zip('a', 'b', strict=True))
list(map(pow, [2, 3], [3, 2])), list(filter(None, [0, 1])), list(filter(lambda x: x < 2, range(4)))
list(reversed([1, 2])), list(reversed('hé')), list(reversed({'a': 1, 'b': 2})), next(iter([]), None)
sorted('bca'), sorted([1, -2, 2, -1], key=abs), sorted([1, -2, 2, -1], key=abs, reverse=True)
max(['a', 'bb', 'cc'], key=len), min([], default=None), max({'a': 2, 'b': 1}, key={'a': 2, 'b': 1}.get)
len(range(10 ** 15)), range(10 ** 15)[-1], list(range(10 ** 15)[5:99:40]), next(reversed(range(10 ** 15)))
10 ** 14 in range(0, 10 ** 15, 2), 7 in range(9, 0, -3), next(zip(range(10 ** 15), enumerate(range(10 ** 9))))
round(2.5), round(-3.5), round(2.675, 2), round(25, -1), round(-35, -1), round(25.001, -1), round(-4., -1)
round(999.0, -2), round(1e300, -299), round(5, 2), round(0.1, 999), round(7, -999), divmod(-7, 2), pow(2, -1)
type(1), type(1.), type(''), type([]), type(()), type({}), type(None), type(range(1)), type(type(1))
type(1) is int, type(True) == int, type(1) == type(2), type('').__name__, type(1)('3'), type(zip())
isinstance(True, int), isinstance(1, bool), isinstance(1., (str, (float,))), isinstance(range(1), list)
{1: 'a', 1.0: 'b', '1': 'c', (1, 'x'): 0, None: 1}, {1: 2}[True], 1 in {'1': 0}, {1: 2} == {1.0: 2}
dict(a=1), dict([(1, 2)], other=3), dict({'a': 1}, **{'b': 2}), list({2: 3}.items()), {}.get(1), {1: 2}.get(1)
', '.join('abc'), ' a  b\tc '.split(), ' a b c '.split(None, 1), 'a,,b'.split(','), 'a.b.c'.split('.', 1)
' é\xa0'.strip(), 'xaxx'.lstrip('x'), 'xaxx'.rstrip('x'), 'aaa'.replace('a', 'bb', 2), 'hé'.replace('', '-')
'ab'.startswith(('x', 'a')), 'ab'.endswith('a'), 'héllo'.find('l'), 'a'.find('b'), 'aaa'.count('aa'), ord('€')
'aB'.upper(), 'aB'.lower(), 'ab'.center(5, '*'), 'a'.center(4), 'a'.rjust(3, '0'), 'a.b'.removeprefix('a.')
'a' "b" f'{1}' 'c', r'\n\'', '\101\0\U0001F600', chr(0x1F600), '''it's''', (1, 2, 1).count(1)
(lambda x, k=2: x * k)(3), (lambda x=1, k=2: x * k)(k=5), [f() for f in [lambda i=i: i for i in range(2)]]
{**{'a': 1, 2: 3}, 'a': 4, **{}}, '-3'.zfill(4), ''.zfill(1), 'aB'.capitalize(), math.log(8, 2)
math.factorial(0), math.factorial(33), math.tau, math.log1p(1), math.atan(1), math.erf(1)
math.prod([2, 3]), math.log2(8), math.isclose(1, 1 + 1e-12), math.isnan(math.nan), getattr(math, 'no', 1)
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
i = 5; squares = [i * i for i in range(i)]; result = i, squares
a = b = []; a.append(1); a.extend(range(3)); a.insert(-1, 9); a.remove(1); result = b.pop(), b.pop(0), a
a = [3, 1, 2]; b = a.copy(); a.sort(); b.reverse(); a.extend(a); result = a, b, a.index(2)
a = list(range(9)); a[1:4] = 'x'; a[::3] = 7, 7, 7; del a[0], a[::-2]; result = a
d = {i: i for i in range(40)}; del d[3]; d.update({3: 'x'}, a=d.pop(39)); d.setdefault(4); result = d, d[3]
it = iter(range(5)); next(it); result = list(zip(it, it)), list(it)
k = 1; g = (i * k for i in range(3)); k = 10; result = list(g), list(g)
a = [1]; d = {'a': a}; a.append((a, d)); result = str(a), a == a, a.count(a); a.clear()
rate: float = 0.1; result = rate
format = type = nn = time = f = 3; result = format + type + nn + time + f
import math as m, time; from math import (pi, e as euler,); result = pi, euler, time.time() > 1e9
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


class Language(PythonTest):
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
        cases += "|math.factorial(-1)|math.factorial(2.5)"
        cases += (
            "|f(i for i in [], 1)|[*a for a in []]|[i for 1 in []]|[i for i in 1]|next(iter(''))|next([1])"
        )
        cases += "|{[]: 1}|[].pop()|{}.pop(1)|','.join([1])|'a'.split('')|sorted([1, 'a'])|isinstance(1, len)"
        cases += "|list(zip('a', 'bc', strict=True))|dict([1])|{**[]}|round('a')|len(**[])|reversed(iter([]))"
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
            "import matplotlib.pyplot as plt": "'matplotlib'",
            "from torchvision import datasets": "'torchvision'",
            "[i for i in 'a']; i": "'i'",
            ":nothing": ":help",
        }
        self.expect_errors("name", cases, setup="a = torch.empty(2)")

    def test_what_is_left_out_is_named(self) -> None:
        cases = {
            "def f(): pass": "'def' is not supported",
            "class A: pass": "'class' is not supported",
            "@torch.no_grad()": "decorators",
            "try: pass": "'try' is not supported",
            "x = yield": "'yield' is not supported",
            "if (n := 1): pass": "':=' is not supported",
            "{1, 2}": "sets",
            "b'a'": "bytes",
            "%matplotlib inline": "notebook",
            "from torch import *": "'import *'",
            "if 1: break": "outside a loop",
            "f(x) = 1": "cannot assign",
            "a, b += 1": "cannot assign",
        }
        self.expect_errors("syntax", cases)

    def test_deep_nesting_is_refused(self) -> None:
        count = 50_000
        lines = ["(" * count + "1" + ")" * count, "[" * count + "]" * count, "-" * count + "1"]
        lines += ["1" + "+1" * count, "2" + "**2" * count, "a" + ".b" * count, "f" + "()" * count]
        lines += ["lambda: " * count + "1", "not " * count + "1", "1 if 1 else " * count + "1"]
        count = 1000
        lines += ["if 1: " * count + "1", "[0 for i in " * count + "]" * count, "f'{" * count + "}'" * count]
        lines += ["f'" + "{1:" * count + "}" * count + "'"]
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
            "a = [1]; [a.append(x) for x in a]": "keeps growing",
            "d = {0: 0}; [d.update({k + 1: 0}) for k in d]": "changed size",
            "g = (next(g) for i in 'a'); next(g)": "its own next item",
            "it = 'a'; for i in range(999): it = enumerate(it); i == 998 and next(it)": "nested",
            "a = []; for i in range(99): a = [a, a]; i == 98 and abs(a)": "got a list",
        }
        self.expect_errors("value", cases)

    def test_a_range_is_still_a_list_where_one_is_needed(self) -> None:
        cases = {
            "str(range(3))": "[0, 1, 2]",
            "range(2) + [5], range(2) == [0, 1], range(5)[::-2]": [[0, 1, 5], True, [4, 2, 0]],
            "torch.empty(range(1, 4)).shape, torch.tensor(range(2)).tolist()": [[1, 2, 3], [0, 1]],
            "r = s = range(3); r[0] = 7; [i for i in s]": [7, 1, 2],
        }
        self.expect(cases)

    def test_tensors_have_classes_and_rows(self) -> None:
        cases = {
            "str((type(x), type(x.shape)))": "(<class 'torch.Tensor'>, <class 'torch.Size'>)",
            "type(x) is torch.Tensor, isinstance(x, torch.Tensor), isinstance(x.shape, tuple)": [True] * 3,
            "isinstance(x, torch.LongTensor), isinstance(x, (int, torch.FloatTensor))": [True, False],
            "[(i, a.item(), b.item()) for i, (a, b) in enumerate(x)]": [[0, 1, 2], [1, 3, 4]],
        }
        self.expect(cases, setup="x = torch.tensor([[1, 2], [3, 4]])")

    def test_a_file_takes_only_strings_as_keys(self) -> None:
        line = f"torch.save({{1: torch.empty(1)}}, '{self.folder()}/a.safetensors')"
        self.expect_errors("value", {line: "keys are strings"})

    def test_a_long_chain_of_lists_is_freed(self) -> None:
        self.assertEqual(self.values("a = []", "a = [[[[a]]]];" * 20_000, "a = 1", "a")[-1], 1)
