"""Where and how two versions of the files are built, gated and measured."""
