"""Guarantees beyond the paper's class: the metered oracle, the certificate and SISA."""
