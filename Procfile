embed: recallq worker embed
rerank: recallq worker rerank
search: recallq worker search
bulk: recallq worker bulk
web: recallq serve --host ${WEB_HOST:-0.0.0.0} --port ${PORT:-8000}
