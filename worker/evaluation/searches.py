"""The quality of each stage of passage search, on queries labelled with their relevant documents."""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import chain, islice
from statistics import fmean

from recallq import limits
from recallq.memories import Document
from recallq.requests import Search
from worker.index.packing import pack, unpack
from worker.index.terms import Language
from worker.models.embedder import Embedder
from worker.models.reranker import Reranker
from worker.search.passage_index import PassageIndex, rankings
from worker.search.passages import cut_document, embedded_text
from worker.search.pipeline import find
from worker.search.rule import SearchRule

_DOCUMENTS_A_BATCH = 64


def evaluate_search(
    documents: Mapping[str, Sequence[Document]],
    queries: Sequence[tuple[str, str, Sequence[str]]],
    embedder: Embedder,
    reranker: Reranker,
    rule: SearchRule,
    language: Language = "english",
) -> dict[str, dict[str, float]]:
    """Each stage's mean metrics, by document. `queries` are (scope, text, relevant ids).

    A query with no relevant document is left out, because these metrics say nothing of it.
    """
    by_scope = defaultdict(list)
    for scope, text, relevant in queries:
        if relevant:
            by_scope[scope].append((text, set(relevant)))
    measured = defaultdict(list)
    for scope, labelled in by_scope.items():
        stored = list({document.id: document for document in documents.get(scope, ())}.values())
        index = _index(stored, embedder)
        for text, wanted in labelled:
            for stage, versions in _stages(text, index, embedder, reranker, rule, language):
                measured[stage].append(measure([stored[version].id for version in versions], wanted))
    return {
        stage: {metric: fmean(row[metric] for row in rows) for metric in rows[0]}
        for stage, rows in measured.items()
    }


def measure(ids: Sequence[str], relevant: set[str]) -> dict[str, float]:
    """Judge a ranking of passages by their documents, each at the place of its first passage."""
    hits = [document in relevant for document in dict.fromkeys(ids)]
    gains = [1 / math.log2(rank + 1) for rank in range(1, 11)]
    return {
        "nDCG@10": sum(g * hit for g, hit in zip(gains, hits, strict=False)) / sum(gains[: len(relevant)]),
        **{f"Hit@{k}": float(any(hits[:k])) for k in (1, 3, 10)},
        "recall": sum(hits) / len(relevant),
        "passages": len(ids),
    }


def _index(documents: Sequence[Document], embedder: Embedder) -> PassageIndex:
    """Index documents as the workers would, each with its position as its version."""
    index = PassageIndex()
    numbered = enumerate(documents)
    while batch := [(n, d, cut_document(d, embedder)) for n, d in islice(numbered, _DOCUMENTS_A_BATCH)]:
        texts = [[embedded_text(d.title, cut, embedder) for cut in cuts] for _, d, cuts in batch]
        vectors = unpack(pack(embedder.embed_passages([*chain(*texts)])), embedder.width)
        for version, document, cuts in batch:
            index.put(version, document.title, document.tags, cuts, vectors[: len(cuts)], document.id)
            vectors = vectors[len(cuts) :]
    return index


def _stages(
    text: str,
    index: PassageIndex,
    embedder: Embedder,
    reranker: Reranker,
    rule: SearchRule,
    language: Language,
) -> Iterator[tuple[str, list[int]]]:
    """Each stage's passages, best first, as the versions of their documents."""
    [vector] = embedder.embed_queries([embedder.tokens.head_and_tail(text, embedder.query_room)])
    for stage, ranking in zip(("dense", "BM25"), rankings([index], text, vector, (), language), strict=True):
        yield stage, [hit.version for hit in ranking[: limits.PASSAGES]]
    for rerank, ranked, cut in ((False, "fusion", "fusion, selected"), (True, "reranked", "selected")):
        search = Search(query=text, rerank=rerank, explain=True)
        candidates = find(search, [index], lambda *_: (), embedder, reranker, rule, None, language).candidates
        yield ranked, [candidate.version for candidate in candidates]
        yield cut, [candidate.version for candidate in candidates if candidate.fate == "selected"]
