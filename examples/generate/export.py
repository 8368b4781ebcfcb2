"""export.py FILE.pt2 [MODEL]: exports a language model with its KV cache, by default SmolLM2-135M-Instruct.

Its tokenizer goes to tokenizer.json in the same folder, and the form of its conversations to FILE.chat.json.
"""

import json
import sys
from pathlib import Path
from typing import Any

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer
from transformers.integrations.executorch import TorchExportableModuleForDecoderOnlyLM

DEFAULT_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
CACHE_TOKENS = 2048


class Decoder(torch.nn.Module):  # type: ignore[misc]
    """transformers' exportable module, which gives logits only at the positions that are asked for.

    That module passes no `logits_to_keep` on, so the model's head is taken off and applied here.
    """

    def __init__(self, model: Any, cache_tokens: int) -> None:
        super().__init__()
        self.head = model.get_output_embeddings()
        model.set_output_embeddings(torch.nn.Identity())
        model.generation_config.update(use_cache=True, cache_implementation="static")
        self.body = TorchExportableModuleForDecoderOnlyLM(
            model, batch_size=1, max_cache_len=cache_tokens
        ).model

    def forward(
        self, input_ids: torch.Tensor, cache_position: torch.Tensor, logits_to_keep: torch.Tensor
    ) -> Any:
        return self.head(self.body(input_ids=input_ids, cache_position=cache_position)[:, logits_to_keep])


def export(model: Any, cache_tokens: int) -> torch.export.ExportedProgram:
    torch.set_grad_enabled(False)
    inputs = (torch.arange(3).unsqueeze(0), torch.arange(3), torch.arange(1, 3))
    expected = model(inputs[0]).logits[:, 1:]
    decoder = Decoder(model, cache_tokens)
    if not torch.allclose(decoder(*inputs), expected, atol=1e-3, rtol=1e-3):
        sys.exit("this model changes its logits after its head; export transformers' own module instead")
    length = torch.export.Dim("length", min=1, max=cache_tokens)
    kept = torch.export.Dim("kept", min=1, max=cache_tokens)
    return torch.export.export(
        decoder, inputs, dynamic_shapes=({1: length}, {0: length}, {0: kept}), strict=True
    )


def chat_form(tokenizer: Any, stop_ids: int | list[int] | None) -> dict[str, Any]:
    """The text around a message, which spares the program a Jinja interpreter, and what ends an answer."""
    stops = [stop_ids] if isinstance(stop_ids, int) else stop_ids or []
    form = {"stop": tokenizer.convert_ids_to_tokens(stops)}
    if tokenizer.chat_template:
        mark = "\ue000"
        messages = [{"role": "user", "content": mark}]
        text = tokenizer.apply_chat_template(messages, tokenize=False, add_generation_prompt=True)
        form["before"], form["after"] = text.split(mark)
    return form


def main(path: Path, name: str = DEFAULT_MODEL) -> None:
    tokenizer = AutoTokenizer.from_pretrained(name)
    model = AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32).eval()
    form = chat_form(tokenizer, model.generation_config.eos_token_id)
    program = export(model, min(CACHE_TOKENS, getattr(model.config, "max_position_embeddings", CACHE_TOKENS)))

    tokenizer.backend_tokenizer.save(str(path.with_name("tokenizer.json")), pretty=False)
    path.with_suffix(".chat.json").write_text(json.dumps(form, indent=2) + "\n", encoding="utf-8")
    # The name appears only once the file is whole.
    draft = path.with_suffix(".partial.pt2")
    torch.export.save(program, draft)
    draft.replace(path)


if __name__ == "__main__":
    main(Path(sys.argv[1]), *sys.argv[2:])
