"""Write docs/reference/api.md from the public docstrings: `python docs/generate_api.py`."""

import inspect
import re
import textwrap
from annotationlib import Format
from dataclasses import is_dataclass
from functools import cached_property
from pathlib import Path

import btpinball

HEADER = """# API reference

Every name that `btpinball` exports. `python docs/generate_api.py` writes this page from the
docstrings. [JSON and CSV](output.md) has the fields of the commands' output.
"""
# Each layer's heading, in the order of the page.
HEADINGS = {
    "indicators": "Indicators and the analyzer",
    "data": "Prices",
    "scoring": "Functions",
    "engine": "Feeds and cerebro",
    "strategies": "Strategies and the sizer",
    "analysis": "Analyses",
    "reporting": "Charts",
    "core": "Errors and warnings",
}


def format_signature(name, value):
    if hasattr(value, "params") and hasattr(value.params, "_getitems"):
        inputs = [f"{x}=None" for x in getattr(value, "inputs", ())]
        parameters = [f"{key}={default!r}" for key, default in value.params._getitems()]
        return f"{name}({', '.join(['...'] if name == 'Cerebro' else inputs + parameters)})"
    if inspect.isclass(value):
        bases = [x.__name__ for x in value.__bases__ if x is not object]
        bases = [x for x in bases if not x.startswith("_")]
        return f"class {name}" + (f"({', '.join(bases)})" if bases else "")
    signature = inspect.signature(value, annotation_format=Format.STRING)
    parameters = [x.replace(annotation=x.empty) for x in signature.parameters.values()]
    parameters = [x for x in parameters if x.name != "self"]
    return re.sub(r"<class '(\w+)'>", r"\1", f"{name}{inspect.Signature(parameters)}")


def format_entries(text):
    """Convert the entries of a numpydoc section to a list, and keep its other paragraphs."""
    paragraphs = []
    for paragraph in text.strip("\n").split("\n\n"):
        entries = re.split(r"\n(?=\S)", paragraph)
        if (
            not all(re.match(r"[^\n]*(\n +\S|$)", x) for x in entries)
            or paragraph[-1] == "."
            and "\n " not in paragraph
        ):
            paragraphs.append(paragraph)
            continue
        items = []
        for entry in entries:
            term, *description = (line.strip() for line in entry.splitlines())
            names, _, type_name = term.partition(" : ")
            label = f"`{names}`" + (f" ({type_name})" if type_name else "")
            items.append(f"- {label}" + (f": {' '.join(description)}" if description else ""))
        paragraphs.append("\n".join(items))
    return "\n\n".join(paragraphs)


def format_docstring(value):
    summary, *sections = re.split(r"\n\n(\w[\w ]*)\n-{3,}\n", inspect.getdoc(value))
    parts = [summary]
    for title, text in zip(sections[::2], sections[1::2], strict=True):
        if title == "Examples":
            text = f"```pycon\n{text.strip()}\n```"
        elif title != "Notes":
            text = format_entries(text)
        parts.append(f"**{title}**\n\n{text}")
    return "\n\n".join(parts)


def format_members(result_class):
    """List the public properties and methods that `result_class` defines."""
    items = []
    for name, member in vars(result_class).items():
        is_method = inspect.isfunction(member)
        if name.startswith("_") or not (
            is_method or isinstance(member, property | cached_property)
        ):
            continue
        label = format_signature(name, member) if is_method else name
        items.append(f"- `{label}`: {' '.join(inspect.getdoc(member).split())}")
    return ["**Properties and methods**", "\n".join(items)] if items else []


def format_definition(name, value):
    signature = textwrap.fill(format_signature(name, value), 96, subsequent_indent="    ")
    members = format_members(value) if is_dataclass(value) else []
    return [f"```py\n{signature}\n```", format_docstring(value), *members]


def generate_page():
    values = {name: getattr(btpinball, name) for name in ["QuantileLoss", *btpinball.__all__]}
    values = dict(sorted(values.items(), key=lambda item: is_dataclass(item[1])))
    parts = [HEADER.strip()]
    for layer, heading in HEADINGS.items():
        parts.append(f"## {heading}")
        for name, value in values.items():
            if value.__module__.split(".")[1] != layer:
                continue
            parts.append(f"### {name}")
            if value.__name__ != name:
                parts.append(f"Another name for `{value.__name__}`.")
                continue
            parts += format_definition(name, value)
    return "\n\n".join(parts) + "\n"


if __name__ == "__main__":
    (Path(__file__).parent / "reference" / "api.md").write_text(generate_page(), "utf-8")
