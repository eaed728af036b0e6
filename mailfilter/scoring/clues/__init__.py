"""Splits a model's points among the words, links and fields behind them."""
