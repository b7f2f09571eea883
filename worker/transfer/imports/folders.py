"""Files that are one memory each, and folders of them: a SKILL.md is a skill, other text a document."""

import os
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from recallq import limits
from recallq.errors import InvalidInput
from worker.transfer.imports import skills
from worker.transfer.imports.lines import NOT_UTF8, is_utf8, open_text
from worker.transfer.imports.rows import BadRow, Draft

SUFFIXES = (".md", ".markdown", ".mdx", ".rst", ".txt")

_TITLE = re.compile(r"\s*# +(.{1,200})$", re.MULTILINE)


def read_folder(root: Path, note: Callable[[str], None]) -> Iterator[Draft | BadRow]:
    found, skipped, example = 0, 0, root
    for entry in _walk(root):
        if isinstance(entry, BadRow):
            yield entry
        # A link could bring in a file from outside the folder.
        elif entry.suffix.lower() in SUFFIXES and entry.is_file() and not entry.is_symlink():
            found += 1
            yield read_file(entry, entry.relative_to(root).as_posix())
        else:
            skipped, example = skipped + 1, entry
    if skipped:
        note(f"{root}: skipped {skipped:,} that are links or not Markdown or text, such as {example}")
    if not found:
        raise InvalidInput("holds no SKILL.md, Markdown or text file; name other files one by one")


def read_file(path: Path, document_id: str) -> Draft | BadRow:
    try:
        text = _read_text(path)
        fields = skills.parse(text, path) if _is_skill(path) else _parse_document(text, path, document_id)
        return Draft(str(path), fields)
    except InvalidInput as error:
        return BadRow(str(path), str(error))
    except OSError as error:
        return BadRow.unreadable(path, error)


def _walk(root: Path) -> Iterator[Path | BadRow]:
    """Yield all but hidden files, in a stable order. Of a skill's folder, yield only its SKILL.md."""
    errors: list[OSError] = []
    for folder, subfolders, names in os.walk(root, onerror=errors.append):
        subfolders[:] = sorted(name for name in subfolders if not name.startswith("."))
        files = [Path(folder, name) for name in sorted(names) if not name.startswith(".")]
        if skill_files := list(filter(_is_skill, files)):
            files, subfolders[:] = skill_files, []
        yield from files
        yield from filter(Path.is_symlink, (Path(folder, name) for name in subfolders))
    yield from (BadRow.unreadable(error.filename, error) for error in errors)


def _is_skill(path: Path) -> bool:
    return path.name.lower() == "skill.md"


def _read_text(path: Path) -> str:
    with open_text(path) as file:
        text = file.read(limits.DOCUMENT_BYTES + 1)
    if len(text) > limits.DOCUMENT_BYTES:
        raise InvalidInput(f"is over the limit of {limits.DOCUMENT_BYTES // limits.MIB} MiB; split it")
    if "\0" in text:
        raise InvalidInput("is binary, not UTF-8 text")
    if not is_utf8(text):
        raise InvalidInput(NOT_UTF8)
    if not text.strip():
        raise InvalidInput("is empty")
    return text


def _parse_document(text: str, path: Path, document_id: str) -> dict[str, Any]:
    heading = _TITLE.match(skills.split_front_matter(text)[1])
    title = heading[1].strip() if heading else path.stem
    return {"kind": "document", "id": document_id, "title": title, "text": text}
