"""The three references, and the allowance. Nothing here imports a kernel."""
