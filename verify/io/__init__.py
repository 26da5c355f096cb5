"""Readers of users' files. Each gives exactly what the file says, or refuses it with the cause."""
