"""Files that go beside a converted model."""
