"""The tables of :doc:`/book/claims`: small experiments, and the verdicts that follow from them.

They serve that chapter alone, so nothing is exported.
"""
