"""The models: their files, their graphs, and the lanes that run them. Nothing here knows the store."""
