"""Release packets: choosing cases, making certificates with their witnesses, and storing them."""
