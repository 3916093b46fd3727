"""The test API: fakepve, with a layer in front for what it doesn't model. See README.md."""
