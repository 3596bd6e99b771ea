"""A Griffe extension that prepares the docstrings for the manual's API reference."""

import re
from collections.abc import Iterator

import griffe

CROSS_REFERENCE = re.compile(r"(?<=[Aa]s in )`([\w.]+)`")
SEE_ALSO_ENTRY = re.compile(r"^(\w[\w., ]*?)(?: : |$)", re.MULTILINE)


class ApiReference(griffe.Extension):
    """Correct the parameters that share a line, and link the names that docstrings refer to."""

    def on_package(self, *, pkg: griffe.Module, **kwargs: object) -> None:
        public = dict(public_objects(pkg))
        for docstring in {item.docstring for item in public.values()} - {None}:
            for section in docstring.parsed:
                if isinstance(section, griffe.DocstringSectionParameters):
                    for parameter in section.value:
                        set_type_and_default(parameter, docstring)
                        parameter.description = CROSS_REFERENCE.sub(
                            lambda match: link(match[1], public), parameter.description
                        )
                elif section.title == "See Also":
                    section.value.description = see_also_list(section.value.description, public)


def public_objects(
    parent: griffe.Object | griffe.Alias, prefix: str = ""
) -> Iterator[tuple[str, griffe.Object | griffe.Alias]]:
    """Yield the exported objects and their members, with names such as "Folds.plot"."""
    for name, item in parent.all_members.items():
        if item.is_exported if parent.is_module else item.is_public:
            yield prefix + name, item
            if item.is_module or item.is_class:
                yield from public_objects(item, f"{prefix}{name}.")


def set_type_and_default(parameter: griffe.DocstringParameter, docstring: griffe.Docstring) -> None:
    """Use the type as it is written in the docstring, or else the parameter's own annotation.

    Griffe gives all names on a line like "out, overwrite" the first one's type and default.
    """
    declared = docstring.parent.parameters[parameter.name]
    line = rf"^(?:\w+, )*{re.escape(parameter.name)}(?:, \w+)*(?: : (.*?)(?:,? ?optional)?)?$"
    written = re.search(line, docstring.value, re.MULTILINE)
    parameter.annotation = (written and written[1]) or declared.annotation
    parameter.default = None if parameter.name.startswith("*") else declared.default


def link(name: str, public: dict) -> str:
    return f"[`{name}`][geosample.{name}]" if name in public else f"`{name}`"


def see_also_list(text: str, public: dict) -> str:
    """Turn lines such as "first, second : Description" into a Markdown list."""

    def list_item(match: re.Match) -> str:
        names = ", ".join(link(name, public) for name in match[1].split(", "))
        return f"- {names}: " if match[0].endswith(" : ") else f"- {names}"

    return SEE_ALSO_ENTRY.sub(list_item, text)
