"""make.py: writes a tiny decoder and its tokenizer beside it, and transformers' answers in answers.json."""

import json
import sys
import zipfile
from io import BytesIO
from pathlib import Path

import torch
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, trainers
from transformers import LlamaConfig, LlamaForCausalLM
from transformers.integrations.executorch import TorchExportableModuleForDecoderOnlyLM

HERE = Path(__file__).parent
sys.path.insert(0, str(HERE.parents[2] / "examples/generate"))
CACHE = 32
TEXTS = [
    "The kiln's door, it'S  hot:\t1280°C!!\r\n\n  then   the end ",
    " Grüße, İSTANBUL ﬁ e\u0301 ΟΔΟΣ Привет ٣٤٥ ½",
    "窯の温度 가마 नमस्ते 👩\u200d🚀\u00a0\u180e \u3000x",
    "<s>the</s></s> a <mask>  b<mask> kiln kilns <sep> \n c<s",
    "aaaaaaa $1+2=3... ",
    "",
]


def byte_level(add_prefix_space=False, use_regex=True):
    return dict(type="ByteLevel", add_prefix_space=add_prefix_space, trim_offsets=True, use_regex=use_regex)


def before_bytes(*steps):
    return {"pre_tokenizer": {"type": "Sequence", "pretokenizers": [*steps, byte_level(use_regex=False)]}}


def split(pattern, behavior="Isolated", invert=False):
    return dict(type="Split", pattern=pattern, behavior=behavior, invert=invert)


def normalized(*steps):
    steps = [{"type": step} if isinstance(step, str) else step for step in steps]
    return {"normalizer": {"type": "Sequence", "normalizers": steps}}


def variations(base):
    """Each replaces some top-level parts of the file, or some parts of its model."""
    vocab, merges = base["model"]["vocab"], base["model"]["merges"]
    flags = dict(single_word=False, lstrip=False, rstrip=False, normalized=False, special=False)
    extra = [("<mask>", {"lstrip": True}), ("<sep>", {"rstrip": True}), ("</s></s>", {})]
    extra.append(("KILN", {"single_word": True, "normalized": True}))
    added = [flags | {"id": len(vocab) + i, "content": text} | own for i, (text, own) in enumerate(extra)]
    words = (
        r"(?i:'s|'t)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
    )
    template = {
        "type": "TemplateProcessing",
        "single": [{"SpecialToken": {"id": "<s>", "type_id": 0}}, {"Sequence": {"id": "A", "type_id": 0}}],
        "pair": [],
        "special_tokens": {"<s>": {"id": "<s>", "ids": [0], "tokens": ["<s>"]}},
    }
    roberta = dict(type="RobertaProcessing", sep=["</s>", 1], cls=["<s>", 0], trim_offsets=True)
    few = {"vocab": {"<s>": 0, "</s>": 1, "a": 2, "e": 3, "aa": 4}, "merges": ["a a"]}
    strip = dict(type="Strip", strip_left=True, strip_right=True)
    replace = dict(type="Replace", pattern={"Regex": " {2,}"}, content=" ")
    behaviors = ["Removed", "Isolated", "MergedWithPrevious", "MergedWithNext", "Contiguous"]
    return {
        "plain": {},
        "merges as text": {"model": {"merges": [" ".join(pair) for pair in merges]}},
        "ignore_merges": {"model": {"merges": merges[:5], "ignore_merges": True}},
        "missing bytes": {"model": few},
        "unknown token": {"model": few | {"unk_token": "</s>", "fuse_unk": True}},
        "prefix space": {"pre_tokenizer": byte_level(add_prefix_space=True)},
        "own words": before_bytes(split({"Regex": words})),
        "empty matches": before_bytes(split({"Regex": "(?=h)|a*"})),
        "inverted": before_bytes(split({"Regex": r"\p{L}+"}, "Removed", invert=True)),
        **{
            name: before_bytes(split({"String": " "}, name), split({"String": "."}, name))
            for name in behaviors
        },
        "each digit": before_bytes(dict(type="Digits", individual_digits=True)),
        "runs of digits": before_bytes(dict(type="Digits", individual_digits=False)),
        "punctuation": before_bytes(
            {"type": "WhitespaceSplit"}, dict(type="Punctuation", behavior="Isolated")
        ),
        **{form: normalized(form) for form in ("NFC", "NFD", "NFKC", "NFKD")},
        "edits": normalized("NFD", "StripAccents", strip, replace, dict(type="Prepend", prepend=">")),
        "added tokens": normalized("Lowercase") | {"added_tokens": base["added_tokens"] + added},
        "template": {"post_processor": {"type": "Sequence", "processors": [byte_level(), template]}},
        "roberta": {"post_processor": roberta | {"add_prefix_space": False}},
    }


def make_tokenizer():
    tokenizer = Tokenizer(models.BPE())
    # Trained on whole lines, it has merges across words, which show where a text was split.
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
    alphabet = pre_tokenizers.ByteLevel.alphabet()
    trainer = trainers.BpeTrainer(vocab_size=400, special_tokens=["<s>", "</s>"], initial_alphabet=alphabet)
    tokenizer.train_from_iterator([*TEXTS, TEXTS[0], TEXTS[4], "the then end door hot"], trainer)
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    tokenizer.save(str(HERE / "tokenizer.json"), pretty=False)
    return tokenizer


def make_model():
    torch.manual_seed(0)
    sizes = dict(hidden_size=32, intermediate_size=64, num_attention_heads=2, num_key_value_heads=1)
    config = LlamaConfig(vocab_size=400, num_hidden_layers=1, initializer_range=0.2, **sizes)
    return LlamaForCausalLM(config).eval()


def save(program, name):
    # Stack traces hold the paths of the machine that exported.
    for inner in program.graph_module.modules():
        for node in inner.graph.nodes if isinstance(inner, torch.fx.GraphModule) else []:
            for key in ("stack_trace", "from_node", "source_fn_stack"):
                node.meta.pop(key, None)
    torch.export.save(program, whole := BytesIO())
    with zipfile.ZipFile(whole) as source, zipfile.ZipFile(HERE / name, "w", zipfile.ZIP_DEFLATED) as target:
        for member in source.namelist():
            target.writestr(member, source.read(member))


@torch.no_grad()
def main():
    from export import export

    tokenizer = make_tokenizer()
    base = json.loads(tokenizer.to_str())
    answers = {"texts": TEXTS, "tokenizers": {}, "greedy": []}
    for name, parts in variations(base).items():
        varied = Tokenizer.from_str(
            json.dumps(base | parts | {"model": base["model"] | parts.get("model", {})})
        )
        answers["tokenizers"][name] = {"parts": parts, "ids": [varied.encode(text).ids for text in TEXTS]}

    model = make_model()
    for prompt in ("The kiln's door", "窯の温度 hot"):
        ids = tokenizer.encode(prompt).ids
        given = len(ids)
        while len(ids) <= CACHE:
            ids.append(int(model(torch.tensor([ids])).logits[0, -1].argmax()))
        answer = {"prompt": prompt, "ids": ids[given:], "text": tokenizer.decode(ids[given:])}
        start = torch.tensor([ids[:given]])
        answers["greedy"].append(answer | {"perplexity": float(model(start, labels=start).loss.exp())})
    (HERE / "answers.json").write_text(json.dumps(answers, separators=(",", ":")) + "\n")

    save(export(make_model(), CACHE), "decoder.pt2")
    model.generation_config.update(use_cache=True, cache_implementation="static")
    length = torch.export.Dim("length", max=CACHE)
    shapes = {"input_ids": {1: length}, "cache_position": {0: length}}
    stock = TorchExportableModuleForDecoderOnlyLM(model, batch_size=1, max_cache_len=CACHE)
    save(stock.export(input_ids=torch.arange(3)[None], dynamic_shapes=shapes), "stock.pt2")


main()
