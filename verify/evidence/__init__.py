"""What is made from certificates: packets, the gate and the report."""
