"""The typed form of an ML Program, shared by the converter and the reference interpreter."""
