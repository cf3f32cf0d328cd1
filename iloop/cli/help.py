"""Parts of `--help`."""


def example(*lines: str) -> str:
    # click rewraps a paragraph unless it begins with a backspace.
    return "\b\nExample:\n" + "\n".join(f"  {line}" for line in lines)
