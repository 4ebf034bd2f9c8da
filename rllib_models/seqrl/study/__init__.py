"""A study: its grid, the checks before launch, and its trials under Tune."""
