"""What several tests share: sample studies, independent routes to a result, and faulty plugins."""

from pathlib import Path

ROOT = Path(__file__).parents[2]
