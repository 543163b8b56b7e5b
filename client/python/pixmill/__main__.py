"""`python -m pixmill save MODEL FILE`, which is also installed as `pixmill-save MODEL FILE`."""

import argparse
import json
import sys
from typing import Any

import pixmill

_SUMMARY = "Writes a model's own preprocessing as a pipeline file."


def _setting(text: str) -> tuple[str, Any]:
    key, equals, value = text.partition("=")
    if not (key and equals):
        raise argparse.ArgumentTypeError(f"{text!r} is not KEY=VALUE")
    try:
        return key, json.loads({"True": "true", "False": "false", "None": "null"}.get(value, value))
    except json.JSONDecodeError:
        if value.lstrip().startswith(("{", "[")):
            raise argparse.ArgumentTypeError(f"the value of {key} is not JSON") from None
        return key, value


def _add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", help="a name on the Hugging Face hub, a folder or a config file")
    parser.add_argument("file", help="NAME.json, in the folder of the daemon's --pipelines")
    parser.add_argument(
        "--set",
        type=_setting,
        action="append",
        default=[],
        metavar="KEY=VALUE",
        help="a keyword argument of pixmill.from_pretrained, such as do_pad=false,"
        " size='{\"shortest_edge\": 256}' or revision=main",
    )


def _run(parser: argparse.ArgumentParser) -> None:
    arguments = parser.parse_args()
    try:
        work = pixmill.from_pretrained(arguments.model, **dict(arguments.set))
        description = f"The preprocessing of {arguments.model}."
        pixmill.save_pipeline(work, arguments.file, description=description)
    except (ValueError, OSError, ImportError, pixmill.Error) as error:
        sys.exit(f"{parser.prog}: {error}")


def save() -> None:
    parser = argparse.ArgumentParser(prog="pixmill-save", description=_SUMMARY)
    _add_arguments(parser)
    _run(parser)


if __name__ == "__main__":
    main = argparse.ArgumentParser(prog="python -m pixmill")
    commands = main.add_subparsers(dest="command", required=True)
    _add_arguments(commands.add_parser("save", help=_SUMMARY, description=_SUMMARY))
    _run(main)
