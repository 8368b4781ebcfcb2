"""f-strings, format, str.format and %, against the Python that runs this test."""

import random
import sys

from as_python import PythonTest

VALUES = """0 7 -255 1234567 2**70 True 0.0 -0.0 0.5 2.5 -0.0004 1e-5 99.9999 123456.789 1e15 1e16 5e-324
math.inf -math.inf math.nan '' 'héllo' None [1]"""

F_STRINGS = r"""
f'{1}{"a"}{{}} {{{2}}}', f"{'a'!r:>6}|{'a'!s}", f'{1 + 1=}', f'{ "a" = }', f'{0.5=:.2f}', f'{"a"=!s}', f''
f'{3.14159:{8}.{1 + 1}f}', f'{1:{"<"}{3}}|', f'{ {"a": 1}["a"] }', f'{1 != 2}{1 <= 2}', f'{[1, 2][1:]}'
f'{1,}', f'{1:}', '%c%c' % (65, 'é')
f'{f"{1:02d}":>4}', f'{(lambda: 1)()}', f'\t{1}\n', rf'\t{1}', F'{"#"}{":"}{"}"}', f'''{"a" + 'b'}'''
'{} {}'.format(1, 'a'), '{1}{0!r}{1}'.format('a', 2), '{x:{w}.{p}f}{{}}'.format(x=0.5, w=6, p=2)
'{0[1]} {d[k]} {self}'.format([1, 2], d={'k': 3}, self=4)
'{:{}}|{}'.format(1, 3, 2), '{0.pi:.1f}'.format(math)
'%s %r %%' % ('a', 'a'), '%(a)s %(b)03d' % {'a': 1, 'b': 2}, '%*.*f|' % (-7, 1, 2), '%s' % [1]
"""
REFUSED = """f'{}' f'{1' f'}' f'{1!x}' f'{1+}' '{'.format() '}'.format() '{}'.format() '{}{0}'.format(1)
'{a}'.format() '{:{:{}}}'.format(1,2,3) '%d'%() '%d'%(1,2) '%'%() '%y'%1 '%(a)s'%{} 'a'%1"""


def random_spec(generator: random.Random) -> str:
    parts = [["<", ">", "^", "=", "*^", "é>", "0=", "0<"], "+- ", "z" if sys.version_info >= (3, 11) else "#"]
    parts += ["#", "0", ["1", "8", "13", "30"], ",_", [".0", ".1", ".3", ".17", ".40"]]
    spec = "".join(generator.choice(part) for part in parts if generator.random() < 0.3)
    return spec + generator.choice([*"sbdoxXneEfFgG%", "", "", ""])


def random_percent(generator: random.Random) -> str:
    flags = "".join(flag for flag in "-+ #0" if generator.random() < 0.2)
    size = generator.choice(["", "1", "9"]) + generator.choice(["", "", ".", ".2", ".12"])
    return f"%{flags}{size}{generator.choice('dioxXeEfFgGrs')}"


class Format(PythonTest):
    def test_fields_are_filled_as_in_python(self) -> None:
        self.expect_as_python(F_STRINGS.strip().split("\n") + REFUSED.split())

    def test_random_specs_give_pythons_text_or_are_refused(self) -> None:
        generator = random.Random(3)
        values = [*VALUES.split(), "1e100"]
        self.expect_as_python(
            [f"format({generator.choice(values)}, '{random_spec(generator)}')" for _ in range(4000)]
        )

    def test_random_percent_forms_give_pythons_text_or_are_refused(self) -> None:
        generator = random.Random(4)
        values = VALUES.split()
        self.expect_as_python(
            [f"'{random_percent(generator)}' % {generator.choice(values)}" for _ in range(2000)]
        )

    def test_a_field_may_use_the_quote_of_its_string(self) -> None:
        self.expect({"""f"{"(".join(["a", f"{1}"])}" """: "a(1"})

    def test_a_tensor_without_dimensions_is_formatted_as_its_number(self) -> None:
        cases = {
            "f'{x} {x:>7.2f} {x!r} {n:03d} {x[None]}'": "0.25    0.25 tensor(0.2500) 007 tensor([0.2500])",
            "'%.1e %d %s' % (x[None], n, n)": "2.5e-01 7 tensor(7)",
        }
        self.expect(cases, setup="x = torch.tensor(0.25); n = torch.tensor(7)")
        self.expect_errors("value", {"f'{torch.empty(1):.2f}'": "item()"})

    def test_huge_widths_are_refused(self) -> None:
        lines = [
            "f'{1:99999999999999999999}'",
            "f'{1.5:.999999999f}'",
            "'%*d' % (-10 ** 12, 1)",
            "''.ljust(10 ** 12)",
        ]
        self.expect_errors("value", dict.fromkeys(lines, "at most"))
