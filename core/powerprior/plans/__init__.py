"""A TOML plan, and the one reading of it that the commands and the reports share."""
