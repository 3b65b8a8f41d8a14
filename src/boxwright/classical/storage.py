"""Classical models in safetensors files.

The card's settings hold the `Search` and a `Window` for each model, and model `i` has a tensor
`i.field` for each of its arrays. Files stay readable only while those names keep their meaning.
"""

from dataclasses import fields
from pathlib import Path

import msgspec
import safetensors.numpy
from safetensors import SafetensorError

from boxwright.classical.sliding import Model, Search, SlidingDetector, Window
from boxwright.core.card import Card
from boxwright.core.errors import InputError
from boxwright.core.files import PathLike, write_atomically


class _Settings(msgspec.Struct):
    search: Search
    windows: list[Window]


def _array_names(model_type: type[Model]) -> list[str]:
    return [field.name for field in fields(model_type) if field.name != "window"]


def save_classical(detector: SlidingDetector, file: PathLike) -> None:
    """Write a trained or imported detector."""
    settings = _Settings(detector.search, [model.window for model in detector.models])
    card = msgspec.structs.replace(detector.card, settings=msgspec.to_builtins(settings))
    tensors = {
        f"{index}.{name}": getattr(model, name)
        for index, model in enumerate(detector.models)
        for name in _array_names(detector.model_type)
    }
    write_atomically(file, safetensors.numpy.save(tensors, card.to_metadata()))


def load_classical(kind: type[SlidingDetector], card: Card, file: Path) -> SlidingDetector:
    try:
        settings = msgspec.convert(card.settings, _Settings)
        tensors, names = safetensors.numpy.load_file(file), _array_names(kind.model_type)
        if not settings.windows:
            raise ValueError("it has no window")
        models = []
        for index, window in enumerate(settings.windows):
            if window.label >= len(card.names) or min(window.object_size) <= 0:
                raise ValueError(f"window {index} has no class or no area")
            models.append(kind.model_type(window, *(tensors[f"{index}.{name}"] for name in names)))
    except KeyError as error:
        raise InputError(
            f"{file}: this {card.model} model is damaged (it lacks the tensor {error})"
        ) from error
    except (ValueError, TypeError, AttributeError, SafetensorError, OSError) as error:
        raise InputError(f"{file}: this {card.model} model is damaged ({error})") from error
    return kind(card, settings.search, models)
