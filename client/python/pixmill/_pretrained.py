"""from_pretrained: finds a model's configuration, and the processor that it names."""

import json
import os
import re
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, Protocol, runtime_checkable

from ._graph import Graph
from ._processors import PROCESSORS, processor_graphs
from ._timm_config import timm_graphs

Config = dict[str, Any]
# Gives the file of that name in a model's folder or repository, or nothing if there is none.
Files = Callable[[str], Config]

_HUB_ARGUMENTS = ("revision", "token", "cache_dir", "local_files_only", "force_download")
_HUB_NAME = re.compile(r"(?:hf[-_]hub:)?(\w[\w.-]*(?:/[\w.-]+)?)(?<!\.json)")
_CLASS_NAME = re.compile(r"(\w+?)(?:ImageProcessor|FeatureExtractor)(?:Fast|Pil)?")
_FORMER_NAMES = {"Qwen2_5_VL": "Qwen2VL", "InternVL": "GotOcr2"}


@runtime_checkable
class LoadedProcessor(Protocol):
    def to_dict(self) -> Config: ...


Model = str | os.PathLike[str] | Mapping[str, Any] | LoadedProcessor


def from_pretrained(model: Model, /, *, subfolder: str = "", **settings: Any) -> dict[str, Graph]:
    """A model's own preprocessing, as a graph for each of its processor's outputs.

    model: a name on the Hugging Face hub, a folder, a configuration file, its contents, or an
        image processor of transformers'.
    settings: these replace the configuration's, as in `size={"shortest_edge": 256}`. `revision`,
        `token`, `cache_dir`, `local_files_only` and `force_download` go to huggingface_hub.

    A batch gets what transformers' Pillow back end, or timm's evaluation transform, would give.
    A processor or setting that the operators cannot express is a ValueError that names it.
    """
    hub_arguments = {key: settings.pop(key) for key in _HUB_ARGUMENTS if key in settings}
    config, files = _configuration(model, subfolder, hub_arguments)
    if _is_timm(config):
        return timm_graphs(config, settings)
    return processor_graphs(_processor_name(config, files), config, settings)


def _is_timm(config: Config) -> bool:
    return "pretrained_cfg" in config or ("input_size" in config and "mean" in config)


def _read(path: Path) -> Config:
    try:
        config = json.loads(path.read_bytes())
    except (ValueError, RecursionError) as error:
        raise ValueError(f"{path} is not JSON: {error}") from None
    if not isinstance(config, dict):
        raise ValueError(f"{path} does not hold a JSON object")
    return config


def _in_folder(folder: Path) -> Files:
    return lambda name: _read(folder / name) if (folder / name).is_file() else {}


def _on_hub(repository: str, subfolder: str, arguments: Mapping[str, Any]) -> Files:
    try:
        from huggingface_hub import errors, hf_hub_download
    except ImportError:
        raise ImportError(
            f"{repository!r} is no file or folder, and a hub name needs: pip install 'pixmill[hub]'"
        ) from None

    def download(name: str) -> Config:
        try:
            return _read(Path(hf_hub_download(repository, name, subfolder=subfolder, **arguments)))
        except errors.EntryNotFoundError as error:
            # The last one tried says why, if the hub was out of reach.
            if name == "config.json" and isinstance(error, errors.LocalEntryNotFoundError):
                raise
            return {}

    return download


def _nested(config: Config) -> Config:
    inner = config.get("image_processor")
    return inner if isinstance(inner, dict) else {}


def _configuration(model: Model, subfolder: str, hub: Mapping[str, Any]) -> tuple[Config, Files]:
    if isinstance(model, LoadedProcessor):
        model = model.to_dict()
    if isinstance(model, Mapping):
        return _nested(dict(model)) or dict(model), lambda name: {}
    path = Path(model).expanduser()
    if path.is_file():
        config, files = _read(path), _in_folder(path.parent)
        is_own = path.name not in ("config.json", "processor_config.json") or _is_timm(config)
        if _nested(config) or is_own or _named_class(config):
            return _nested(config) or config, files
    elif path.is_dir():
        files = _in_folder(path / subfolder)
    elif isinstance(model, str) and (name := _HUB_NAME.fullmatch(model)):
        files = _on_hub(name[1], subfolder, hub)
    else:
        raise FileNotFoundError(f"there is no file or folder {os.fspath(model)!r}")
    if config := _nested(files("processor_config.json")) or files("preprocessor_config.json"):
        return config, files
    if _is_timm(config := files("config.json")):
        return config, files
    raise ValueError(
        f"{os.fspath(model)} has no preprocessor_config.json, no image_processor in a"
        " processor_config.json, and no config.json of timm's"
    )


def _named_class(config: Config) -> Any:
    return config.get("image_processor_type") or config.get("feature_extractor_type")


def _processor_name(config: Config, files: Files) -> str:
    """A key of PROCESSORS."""
    if not _named_class(config) and "model_type" not in config:
        config = files("config.json")
    if named := _named_class(config):
        match = _CLASS_NAME.fullmatch(str(named))
        if match and (name := _FORMER_NAMES.get(match[1], match[1])) in PROCESSORS:
            return name
        problem = f"cannot express {named}"
    else:
        model_type = config.get("model_type")
        for name, processor in PROCESSORS.items():
            if model_type in processor.model_types.split():
                return name
        problem = f"found no image_processor_type, and has none for the model_type {model_type!r}"
    known = ", ".join(f"{name}ImageProcessor" for name in PROCESSORS)
    raise ValueError(f"from_pretrained {problem}. It knows {known}, and timm's configurations")
