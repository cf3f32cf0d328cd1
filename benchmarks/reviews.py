"""A reviewer for --reviewer that replays recorded replies, or waits for new ones.

`python reviews.py FILE` prints the reply in FILE, or the second one if the script was sent back.
If there is none and ILOOP_REVIEW_QUEUE names a folder, the prompt goes there as X.prompt, and
whatever a model then writes to X.reply is recorded. X is random, so that it gives away no label.
"""

import os
import sys
import time
from pathlib import Path

_SENT_BACK = "You have answered this once"


def flags(recording):
    """The option for a campaign. The file `recording` names the reply that is due."""
    return ["--reviewer", f'{sys.executable} {__file__} "$(cat {recording})"']


def main(file):
    prompt = sys.stdin.read()
    if _SENT_BACK in prompt:
        file = file.with_suffix(".again")
    queue = os.environ.get("ILOOP_REVIEW_QUEUE")
    if queue and not file.exists():
        draft = Path(queue, f"{os.urandom(4).hex()}.draft")
        draft.write_text(prompt)
        draft.rename(draft.with_suffix(".prompt"))
        while not draft.with_suffix(".reply").exists():
            time.sleep(0.2)
        file.write_text(draft.with_suffix(".reply").read_text())
    print(file.read_text())


if __name__ == "__main__":
    main(Path(sys.argv[1]))
