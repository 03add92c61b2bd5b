"""Leaving out of a backup the actions that provably cannot matter. No algorithm stands here."""
