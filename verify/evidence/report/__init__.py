"""`verify report`: one HTML page of a packet or a certificate. See docs/report.md."""
