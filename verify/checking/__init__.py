"""From a problem and a result to a certificate. It knows operations only by the protocol."""
