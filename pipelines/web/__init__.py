"""Asking servers for things: one client, large files, and answers that are never fetched twice."""
