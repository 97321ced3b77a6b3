"""Filling in the C and C++ of the folder `templates`."""

from importlib import resources
from string import Template

from onert_backend_tflm.builds import ALIGNMENT


def filled(template: str, name: str, **fields: object) -> str:
    """Return a template's text for the model with this name in C."""
    source = resources.files(__package__).joinpath("templates", f"{template}.hpp")
    text = Template(source.read_text("ascii"))
    return text.substitute(name=name, NAME=name.upper(), alignment=ALIGNMENT, **fields)
