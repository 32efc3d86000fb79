"""XGBoost's gradient boosting as a command-line tool."""

__version__ = "0.1.0"
