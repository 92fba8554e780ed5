"""Files on disk: streamed, staged beside their target, and renamed last.

`folder` decides which files may be replaced, and every command writes through it. `ledger` remembers the files that
were written under names of our own choice. `staging` puts models in place with their data, and `switch` a whole folder.
"""
