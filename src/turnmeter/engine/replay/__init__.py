"""Predicts: runs recorded work again under another policy, through the one cache model."""
