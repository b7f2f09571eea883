"""What runs on a worker: models, indexes, selection, and the commands that start them."""
