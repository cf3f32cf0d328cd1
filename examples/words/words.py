"""Word counts."""


def split(text):
    """The words of a text, in lower case. A word is a run of letters, in any language."""
    found, word = [], ""
    for character in text + " ":
        if character.isalpha():
            word += character
        elif word:
            found.append(word.lower())
            word = ""
    return found


def count(text):
    """How often each word occurs."""
    found = split(text)
    return {word: found.count(word) for word in found}
