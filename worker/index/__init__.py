"""A scope's rows in a worker's memory, searched by cosine and by BM25."""
