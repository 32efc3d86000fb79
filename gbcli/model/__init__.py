"""The trained ensemble: its file, prediction and dumps. Usable without the trainer."""
