"""Rewrites that make a step cost what a cache holds, and not what it could hold."""
