embed: recallq worker embed
rerank: recallq worker rerank
search: recallq worker search
bulk: recallq worker bulk
web: recallq serve --port ${PORT:-8000}
