"""The two kinds of pretrained classifier: how each is loaded, and how its examples become its inputs."""

import argparse
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar

import images
import texts
import timm
import torch
import transformers
from labelled import DataError, Labelled

ALIASES = {"distilbert": "distilbert/distilbert-base-uncased", "resnet18": "timm/resnet18.a1_in1k"}


@dataclass
class Classifier(ABC):
    name: str
    arguments: argparse.Namespace
    # The options of kiln-finetune that suit this kind.
    settings: ClassVar[str]

    @staticmethod
    @abstractmethod
    def load(name: str, classes: int, has_dropout: bool) -> torch.nn.Module:
        """The library's own module, with a new head."""

    @abstractmethod
    def read(self) -> Labelled: ...

    @abstractmethod
    def encode(self, items: list[Any]) -> dict[str, torch.Tensor]:
        """The module's arguments, with a row for each item."""


class TextClassifier(Classifier):
    settings = "batch = 16\nlr = 1e-4\n"

    @staticmethod
    def load(name: str, classes: int, has_dropout: bool) -> torch.nn.Module:
        # Its report of the head that was replaced reads like a failure.
        transformers.logging.set_verbosity_error()
        transformers.logging.disable_progress_bar()
        config = transformers.AutoConfig.from_pretrained(name, num_labels=classes)
        config.use_cache = False
        if not has_dropout:
            rates = [key for key, value in config.to_dict().items() if "drop" in key and type(value) is float]
            config.update(dict.fromkeys(rates, 0.0))
        return transformers.AutoModelForSequenceClassification.from_pretrained(
            name, config=config, dtype=torch.float32, ignore_mismatched_sizes=True
        )

    def read(self) -> Labelled:
        given = self.arguments
        if given.data:
            return texts.read_table(given.data, given.text_column, given.label_column, given.encoding)
        return texts.read_wordnet()

    def encode(self, items: list[Any]) -> dict[str, torch.Tensor]:
        tokenizer = transformers.AutoTokenizer.from_pretrained(self.name)
        length = min(self.arguments.length, tokenizer.model_max_length)
        if length <= tokenizer.num_special_tokens_to_add():
            raise DataError(f"--length {length} leaves no room for text beside the model's own tokens")
        tokens = tokenizer(items, padding=True, truncation=True, max_length=length, return_tensors="pt")
        return {name: tokens[name] for name in ("input_ids", "attention_mask")}


class ImageClassifier(Classifier):
    settings = "batch = 32\nlr = 1e-3\n"

    @staticmethod
    def load(name: str, classes: int, has_dropout: bool) -> torch.nn.Module:
        """It takes uint8 images, which are a quarter of the size. A hook scales them, and changes no name."""
        module = timm.create_model(name.removeprefix("timm/"), pretrained=True, num_classes=classes)
        for layer in module.modules():
            if isinstance(layer, torch.nn.Dropout) and not has_dropout:
                layer.p = 0.0
        mean, std = (255 * torch.tensor(module.pretrained_cfg[key]).view(3, 1, 1) for key in ("mean", "std"))
        module.register_buffer("pixel_mean", mean, persistent=False)
        module.register_buffer("pixel_std", std, persistent=False)
        module.register_forward_pre_hook(
            lambda self, _, inputs: ((), {"x": (inputs["x"] - self.pixel_mean) / self.pixel_std}),
            with_kwargs=True,
        )
        return module

    def read(self) -> Labelled:
        name = self.name.removeprefix("timm/")
        config = timm.get_pretrained_cfg(name) if timm.is_model(name) else None
        if config is None:
            raise DataError(f"timm has no model '{name}'")
        trained_size = config.input_size[-1]
        if self.arguments.data:
            return images.read_folders(self.arguments.data, self.arguments.size or trained_size)
        # Its pictures have only 28 pixels a side.
        return images.read_fashion(self.arguments.size or (trained_size if config.fixed_input_size else 96))

    def encode(self, items: list[Any]) -> dict[str, torch.Tensor]:
        return {"x": torch.stack([torch.from_numpy(item).permute(2, 0, 1) for item in items])}


def choose_classifier(name: str) -> type[Classifier]:
    return ImageClassifier if ALIASES.get(name, name).startswith("timm/") else TextClassifier
