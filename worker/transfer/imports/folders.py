"""Files that are one memory each, and folders of them: a SKILL.md is a skill, other text a document."""

import os
from collections.abc import Iterator
from pathlib import Path

from recallq import limits
from recallq.errors import InvalidInput
from worker.transfer.imports import markdown
from worker.transfer.imports.lines import NOT_UTF8, is_utf8, open_text
from worker.transfer.imports.rows import BadRow, Note, RawRow

SUFFIXES = (".md", ".markdown", ".mdx", ".rst", ".txt")


def read_folder(root: Path, note: Note) -> Iterator[RawRow | BadRow]:
    found, skipped, example = 0, 0, root
    for entry in _walk(root, note):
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


def read_file(path: Path, document_id: str) -> RawRow | BadRow:
    try:
        text = _read_text(path)
        if _is_skill(path):
            return RawRow(str(path), markdown.skill_fields(text, path))
        return RawRow(str(path), markdown.document_fields(text, path, document_id))
    except InvalidInput as error:
        return BadRow.refused(path, error)
    except OSError as error:
        return BadRow.unreadable(path, error)


def _walk(root: Path, note: Note) -> Iterator[Path | BadRow]:
    """Yield all but hidden files, in a stable order. In and below a skill's folder, yield only skills."""
    errors: list[OSError] = []
    parts_of_skills: set[Path] = set()
    for location, subfolder_names, file_names in os.walk(root, onerror=errors.append):
        folder = Path(location)
        for hidden in (folder / name for name in subfolder_names if name.startswith(".")):
            if any(any(hidden.glob(f"{above}SKILL.md")) for above in ("", "*/", "*/*/")):
                note(f"{hidden}: is hidden, so its skills were skipped; name it to import them")
        subfolder_names[:] = _visible(subfolder_names)
        subfolders = [folder / name for name in subfolder_names]
        files = [folder / name for name in _visible(file_names)]
        if folder in parts_of_skills or any(map(_is_skill, files)):
            parts_of_skills.update(subfolders)
            files = list(filter(_is_skill, files))
        yield from files
        yield from filter(Path.is_symlink, subfolders)
    yield from (BadRow.unreadable(error.filename, error) for error in errors)


def _visible(names: list[str]) -> list[str]:
    return sorted(name for name in names if not name.startswith("."))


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
