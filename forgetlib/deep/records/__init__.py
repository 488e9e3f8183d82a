"""What a study stores, and the tables drawn from it. Nothing here needs PyTorch."""

from forgetlib.moved import keep_old_names

keep_old_names(__name__)
