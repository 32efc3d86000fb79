"""The boosting loop, with its watchlist, early stopping and checkpoints."""
