"""Corpora, users' files, tokenizers and collation."""
