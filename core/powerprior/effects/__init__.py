"""Treatment effects, success rules and tipping points."""
