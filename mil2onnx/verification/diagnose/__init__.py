"""Step 4: says whose fault a failure is. It cannot undo one."""
