"""The table rule, for many studies whose weighted statistic has two dimensions."""
