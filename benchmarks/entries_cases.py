"""What `scripts/benchmark entries` runs: the table's samples, and calls that no sample makes."""

import ast
import enum
import json
from dataclasses import dataclass
from typing import NamedTuple


class Form(enum.IntFlag):
    """kiln::table::Form."""

    FUNCTION = 1
    METHOD = 2
    FUNCTIONAL = 4
    IN_PLACE = 8
    ATTRIBUTE = 16
    ATEN = 32
    VIEWING = 64


class Parameter(NamedTuple):
    name: str
    is_required: bool
    is_keyword_only: bool
    is_variadic: bool


@dataclass
class Case:
    entry: int
    name: str
    forms: int
    parameters: list[Parameter]
    # In the samples' notation, by parameter.
    arguments: dict[str, str]
    dtype: str
    # "wide" and "short" are the rules of entries_sizes.py, and "fixed" takes the sizes as they are written.
    sizing: str


# A sample shows one dimension, dense operands of one shape, and few indices. These are other paths, in the
# samples' notation, where `.T` transposes a tensor in memory and `.last` makes it channels-last.
FURTHER_CALLS = """
add input=float[512,512], other=float[512]
add input=float[512,512], other=float[512,1]
add input=float[512,512], other=float[512,512].T
add input=float[13107,20], other=float[20]
add input=float[2621,100], other=float[100]
add input=float[87381,3], other=float[3]
add input=float[87381,3], other=float[87381,1]
mul input=float[8,64,23,23], other=float[64,1,1]
mul input=float[8,64,23,23].last, other=float[8,64,1,1]
contiguous input=float[2,3,224,224].last
contiguous input=float[87381,3].T
contiguous input=float[8,64,23,23].last
gelu input=float[512,512], approximate='tanh'
sum input=float[512,512]
sum input=float[512,512], dim=0
sum input=float[87381,3], dim=0
sum input=float[13107,20], dim=1
mean input=float[8,512,7,7], dim=(2,3)
mean input=float[2,3,224,224].last, dim=(0,2,3)
amax input=float[512,512], dim=0
amax input=float[87381,3], dim=0
argmax input=float[512,512], dim=0
argmax input=float[262144]
var input=float[512,512], dim=0
cumsum input=float[512,512], dim=0
cumsum input=float[262144], dim=0
sort input=float[262144]
sort input=float[512,512], dim=0
index_select input=float[512,512], dim=0, index=index512[512]
index_add input=float[512,512], dim=0, index=index512[512], source=float[512,512]
index_add input=float[8192,3], dim=0, index=index8192[87381], source=float[87381,3]
index input=float[512,512], indices=(index512[512],)
gather input=float[512,512], dim=0, index=index512[512,512]
scatter_add input=float[512,512], dim=0, index=index512[512,512], src=float[512,512]
group_norm input=float[2,128,32,32].last, num_groups=32, weight=float[128], bias=float[128]
max_pool2d input=float[2,64,56,56], kernel_size=3, stride=2, padding=1
max_pool2d input=float[2,64,56,56].last, kernel_size=3, stride=2, padding=1
avg_pool2d input=float[2,64,56,56].last, kernel_size=2
interpolate input=float[2,64,28,28], scale_factor=2.0
interpolate input=float[2,64,28,28].last, scale_factor=2.0
interpolate input=float[2,64,28,28].last, scale_factor=2.0, mode='bilinear'
pad input=float[2,64,56,56], pad=(1,1,1,1)
"""
FLOAT16_ENTRIES = {"add", "mul", "div", "addcmul", "sum", "mean", "amax", "float", "gelu", "silu"}
DTYPES = ["float32", "bfloat16"]


def parse_sample(sample: str) -> dict[str, str]:
    call = ast.parse(f"f({sample})", mode="eval").body
    assert isinstance(call, ast.Call)
    return {str(keyword.arg): ast.unparse(keyword.value) for keyword in call.keywords}


def all_cases(table: str) -> list[Case]:
    """`table` is the worker's answer to "list". Forms of an operation that have one sample are one case."""
    further = [line.split(" ", 1) for line in FURTHER_CALLS.strip().splitlines()]
    cases: dict[str, Case] = {}
    for entry, (name, forms, sample, fields) in enumerate(json.loads(table)):
        parameters = [Parameter(*each) for each in fields]
        required = {each.name for each in parameters if each.is_required}
        arguments = dict.fromkeys(sorted(required), "float[n, 4]") | parse_sample(sample)
        dtypes = DTYPES + ["float16"] * (name in FLOAT16_ENTRIES)
        calls = [(arguments, dtype, "wide") for dtype in dtypes]
        if not forms & Form.VIEWING and any(text.endswith("[n, 4]") for text in arguments.values()):
            calls.append((arguments, "float32", "short"))
        for given in (parse_sample(text) for operation, text in further if operation == name):
            if required <= set(given) <= {each.name for each in parameters}:
                calls += [(given, dtype, "fixed") for dtype in dtypes]
        for call in calls:
            cases.setdefault(repr((name, call)), Case(entry, name, forms, parameters, *call))
    return list(cases.values())
