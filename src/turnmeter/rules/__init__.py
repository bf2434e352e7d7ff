"""Dated facts about providers: prices, caches, images and tokenizers."""
