"""The filter's part of a packet's `replay.py`. See `verify.replay` for the rules it keeps."""
