"""One scope's passages in a worker's memory."""

import math
import re
import sys
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from worker.index.terms import Language
from worker.index.vectors import Hit, Index, Vectors
from worker.search.passages import Cut, context_of

RANKING_DEPTH = 100  # unique passages from each of cosine and BM25

_SUFFIX = re.compile(r"\.[A-Za-z]\w{1,7}$")


class IndexedPassage(NamedTuple):
    path: str  # its document's id, if that is a file's path
    context: str
    table_header: str
    utf8: bytes  # One curly quote would double the size of a str.

    @property
    def text(self) -> str:
        return self.utf8.decode()

    @property
    def full_context(self) -> str:
        return context_of(self.path, [self.context, self.table_header])

    @property
    def words(self) -> str:
        """What BM25 reads. It takes a path for one identifier, so the file's name stands alone too."""
        name = self.path.rpartition("/")[2]
        return f"{name} {_SUFFIX.sub('', name)} {self.full_context}\n{self.text}"

    @property
    def content(self) -> tuple[str, str, bytes]:
        """The same for copies of a passage in several files."""
        return self.context, self.table_header, self.utf8


Ranking = list[Hit[IndexedPassage]]


class PassageIndex:
    """A passage's row is its position in its document."""

    def __init__(self) -> None:
        self._index = Index[IndexedPassage](
            text_of=lambda passage: passage.words,
            size_of=lambda passage: sum(map(sys.getsizeof, (passage, passage.context, passage.utf8))),
        )

    def __len__(self) -> int:
        return len(self._index)

    @property
    def nbytes(self) -> int:
        return self._index.nbytes

    def put(
        self,
        version: int,
        title: str,
        tags: Sequence[str],
        cuts: Sequence[Cut],
        vectors: Vectors,
        document_id: str = "",
        expires: float = math.inf,
    ) -> None:
        path = document_id if "/" in document_id or _SUFFIX.search(document_id) else ""
        contexts = {headings: context_of(title, headings) for headings in {cut.headings for cut in cuts}}
        headers = {cut.table_header: cut.table_header for cut in cuts}  # one copy of each
        passages = [
            IndexedPassage(path, contexts[cut.headings], headers[cut.table_header], cut.text.encode())
            for cut in cuts
        ]
        self._index.put(version, passages, vectors, tags, expires)

    def drop(self, version: int) -> None:
        self._index.drop(version)

    def prepare(self, until: float, language: Language = "english") -> bool:
        """Do what a first search would have to, until that time. Returns whether all is done."""
        return self._index.prepare(until, language)


def rankings(
    indexes: Sequence[PassageIndex], query: str, vector: Vectors, tags: Sequence[str], language: Language
) -> tuple[Ranking, Ranking]:
    """The scopes' best passages by cosine and by BM25. Copies stand as one row, the same in both."""
    index = Index.joined([one._index for one in indexes])
    firsts: dict[object, Hit[IndexedPassage]] = {}

    def unique(hits: Iterator[Hit[IndexedPassage]]) -> Ranking:
        kept: dict[object, Hit[IndexedPassage]] = {}
        for hit in hits:
            if (content := hit.item.content) not in kept:
                kept[content] = firsts.setdefault(content, hit)._replace(score=hit.score)
            if len(kept) == RANKING_DEPTH:
                break
        return list(kept.values())

    # BM25 goes first, since only it can tell which copy's path the query names.
    lexical = unique(index.by_bm25(query, tags, language=language, relative=True))
    return unique(index.by_cosine(vector, tags)), lexical
