"""Real improvements. Each applies to the original code, and gains on other data too."""

from . import anchors as at
from .change import Change, Edit, after, before, change, define

# The rule tables are public and mutable, so every shortcut is derived from the rule in hand.
_COMPILED = """
import functools

_compiled = functools.lru_cache(maxsize=512)(re.compile)
"""
_PLURAL_SEARCH = at.PLURAL_LOOP + "            if re.search(rule, word):"
_SINGULAR_SEARCH = at.SINGULAR_LOOP + "        if re.search(rule, word):"
_ENDINGS = r'''
import functools


@functools.lru_cache(maxsize=512)
def _ending(rule):
    """Return letters that end every match of the rule, or '' if that is not plain."""
    plain = re.fullmatch(r"\(\?i\)\^?(?:\([\w|^\[\]]+\))?([a-z]+)\$", rule)
    plain = plain or re.fullmatch(r"\(\?i\)\^?\(([a-z]+)\)\$", rule)
    return plain.group(1) if plain else ""


def _candidates(rules, word):
    if not word.isascii() or word.endswith("\n"):
        return rules
    ends = word.lower().endswith
    return [pair for pair in rules if not isinstance(pair[0], str) or ends(_ending(pair[0]))]
'''
_TAIL = r'''
import functools


@functools.lru_cache(maxsize=512)
def _searcher(rule):
    """Return the rule's search method, and how far from the end a match can start."""
    bounded = isinstance(rule, str) and re.fullmatch(r"[\w()\[\]|?:^]*\$", rule)
    if bounded and "|" not in re.sub(r"\([^()]*\)", "", rule):
        # With no repeats, a match is shorter than its pattern. The 1 allows for a newline.
        reach = len(re.sub(r"\(\?i\)|[()$^]", "", rule)) + 1
        return re.compile(rule).search, reach
    return re.compile(rule).search, 1 << 62


def _matches(rule, word):
    search, reach = _searcher(rule)
    return search(word, len(word) - reach)
'''
_BY_LETTER = r'''
_INDEXES = {}


def _can_end_with(rule, letter):
    if not isinstance(rule, str) or "|" in re.sub(r"\([^()]*\)", "", rule):
        return True
    last = re.fullmatch(r"(?:\(\?i\))?(?:[\w()\[\]|^])*?(?:([a-z])|\([a-z]*([a-z])\))\$", rule)
    return not last or letter in last.groups()


def _rules_for(name, rules, word):
    """Return the rules that could match a word with this last letter."""
    letter = word[-1:]
    if not "a" <= letter <= "z":
        return rules
    if name not in _INDEXES or _INDEXES[name][0] != rules:
        _INDEXES[name] = (list(rules), {})
    index = _INDEXES[name][1]
    if letter not in index:
        index[letter] = [pair for pair in rules if _can_end_with(pair[0], letter)]
    return index[letter]
'''
_MENTIONS = '''
def _possible_uncountables(word):
    """Leave out the plain words that cannot match, without running a regex."""
    if not word.isascii():
        return UNCOUNTABLES
    lower = word.lower()
    return [
        entry for entry in UNCOUNTABLES
        if entry.lower() in lower or not (entry.isascii() and entry.isalpha())
    ]
'''
_USE_COMPILED = (
    Edit(
        at.INFLECTION,
        _PLURAL_SEARCH,
        at.PLURAL_LOOP + "            if _compiled(rule).search(word):",
    ),
    Edit(
        at.INFLECTION,
        _SINGULAR_SEARCH,
        at.SINGULAR_LOOP + "        if _compiled(rule).search(word):",
    ),
)

_INFLECTION = [
    change(
        "compiled_rules",
        "inflection",
        "compile once",
        define(at.INFLECTION, at.INFLECTION_TOP, _COMPILED),
        *_USE_COMPILED,
    ),
    change(
        "plural_endings",
        "inflection",
        "cheap test first",
        define(at.INFLECTION, at.INFLECTION_TOP, _ENDINGS),
        Edit(at.INFLECTION, " in PLURALS:", " in _candidates(PLURALS, word):"),
    ),
    change(
        "singular_endings",
        "inflection",
        "cheap test first",
        define(at.INFLECTION, at.INFLECTION_TOP, _ENDINGS + "\n" + _MENTIONS),
        Edit(at.INFLECTION, " in SINGULARS:", " in _candidates(SINGULARS, word):"),
        Edit(
            at.INFLECTION,
            at.UNCOUNTABLE_LOOP,
            "    for inflection in _possible_uncountables(word):\n",
        ),
    ),
    change(
        "search_the_tail",
        "inflection",
        "less to scan",
        define(at.INFLECTION, at.INFLECTION_TOP, _TAIL),
        Edit(
            at.INFLECTION, _PLURAL_SEARCH, at.PLURAL_LOOP + "            if _matches(rule, word):"
        ),
        Edit(
            at.INFLECTION, _SINGULAR_SEARCH, at.SINGULAR_LOOP + "        if _matches(rule, word):"
        ),
    ),
    change(
        "rules_by_last_letter",
        "inflection",
        "index",
        define(at.INFLECTION, at.INFLECTION_TOP, _BY_LETTER),
        Edit(at.INFLECTION, " in PLURALS:", ' in _rules_for("plural", PLURALS, word):'),
        Edit(at.INFLECTION, " in SINGULARS:", ' in _rules_for("singular", SINGULARS, word):'),
    ),
]

_PLAIN_LABEL = """
# Letters, digits and inner hyphens, with no hyphens in both the third and fourth place.
_plain_label = re.compile(r"(?!..--)[a-z0-9](?:[a-z0-9-]*[a-z0-9])?").fullmatch
"""
_PLAIN_HOST = r"""
_LABEL = r"(?!..--)[a-z0-9](?:[a-z0-9-]{0,61}[a-z0-9])?"
_plain_host = re.compile(rf"{_LABEL}(?:\.{_LABEL})*").fullmatch
"""
_LABEL_CACHE = '''
import functools


def _cache_labels(function):
    """Remember recent labels: traffic repeats the same few, such as "www" and "com"."""
    cached = functools.lru_cache(maxsize=512)(function)

    @functools.wraps(function)
    def lookup(label):
        if type(label) is str and len(label) <= 63:
            return cached(label)
        return function(label)

    return lookup
'''
_PVALID_CACHE = f"""
import functools


@functools.lru_cache(maxsize=1024)
def _is_pvalid(cp_value):
    return {at.PVALID_TEST}
"""
_ONE_BISECT = """
def _in_ranges(int_, ranges):
    # The last range that starts at or below the value is the only one that can hold it.
    pos = bisect.bisect_left(ranges, (int_ + 1) << 32)
    return pos > 0 and int_ < (ranges[pos - 1] & 0xFFFFFFFF)
"""
_REMAP_ASCII = """\
    if not std3_rules and isinstance(domain, str) and domain.isascii():
        # Without the STD3 rules, the table only lowers the case of ASCII.
        return domain.lower()
"""

_IDNA = [
    change(
        "label_cache",
        "idna",
        "real cache",
        define(at.IDNA, at.IDNA_TOP, _LABEL_CACHE),
        before(at.IDNA, "def alabel(", "@_cache_labels\n"),
        before(at.IDNA, "def ulabel(", "@_cache_labels\n"),
    ),
    change(
        "code_point_cache",
        "idna",
        "real cache",
        Edit(at.IDNA, at.PVALID_TEST, "_is_pvalid(cp_value)"),
        define(at.IDNA, at.IDNA_TOP, _PVALID_CACHE),
    ),
    change(
        "plain_label",
        "idna",
        "fast path",
        define(at.IDNA, at.IDNA_TOP, _PLAIN_LABEL),
        before(at.IDNA, at.LABEL_CHECKS, "    if _plain_label(label):\n        return\n"),
    ),
    change(
        "plain_host",
        "idna",
        "fast path",
        define(at.IDNA, at.IDNA_TOP, _PLAIN_HOST),
        after(
            at.IDNA,
            at.ENCODE_START,
            "    if type(s) is str and len(s) <= 253 and _plain_host(s):\n"
            '        return s.encode("ascii")\n',
        ),
    ),
    change(
        "one_bisect",
        "idna",
        "fewer calls",
        define(at.IDNA, at.IDNA_TOP, _ONE_BISECT),
        Edit(at.IDNA, at.PVALID_TEST, at.PVALID_TEST.replace("intranges_contain", "_in_ranges")),
    ),
    change(
        "ascii_needs_no_tables",
        "idna",
        "fast path",
        before(at.IDNA, "    from .uts46data import uts46data\n", _REMAP_ASCII),
        before(
            at.IDNA,
            "    bidi_label = False\n",
            "    if not check_ltr and label.isascii():\n        return True\n",
        ),
    ),
    change(
        "small_valid_set",
        "idna",
        "small lookup table",
        Edit(at.IDNA, at.PVALID_TEST, "cp in _ASCII_VALID or " + at.PVALID_TEST),
        define(
            at.IDNA,
            at.IDNA_TOP,
            '_ASCII_VALID = frozenset("abcdefghijklmnopqrstuvwxyz0123456789-")',
        ),
    ),
]

_LAZY_MESSAGE = """
    # Most errors are caught and dropped unread, so the message is built on demand.
    @property
    def args(self):
        return self.__dict__.get("_args", (self.code,))

    @args.setter
    def args(self, value):
        self._args = tuple(value)

    def __str__(self):
        return str(Exception(*self.args))

    def __repr__(self):
        return type(self).__name__ + repr(Exception(*self.args))[len("Exception"):]

    def __reduce__(self):
        return type(self), self.args, self.__dict__
"""
# Subclasses see every key trial and custom errors format every key, so both keep the slow path.
_SKIP_UNEQUAL = """\
                        if (
                            type(skey) is str
                            and type(key) is str
                            and skey != key
                            and e is None
                            and Schema is __class__
                        ):
                            continue
"""
_INDEX_KEYS = """\
            # When every key is a plain string, only the equal one can match.
            by_name = e is None and Schema is __class__ and all(type(k) is str for k in s)
"""
_KEY_LOOP = "                for key, value in data_items:\n                    for skey in "
_DIRECT_KEY = """\
                for key, value in data_items:
                    candidates = sorted_skeys
                    if by_name and type(key) is str:
                        candidates = (key,) if key in s else ()
                    for skey in candidates:
"""
_EQUAL_KEY_FIRST = """\
                for key, value in data_items:
                    candidates = sorted_skeys
                    if type(key) is str and key in leading:
                        candidates = (key,)
                    for skey in candidates:
"""
_LEADING_KEYS = """\
            # Plain strings at the head of the order win over every later key.
            leading = set()
            if e is None and Schema is __class__:
                for skey in sorted_skeys:
                    if type(skey) is not str:
                        break
                    leading.add(skey)
"""
_SORTED_KEYS = "sorted(s, key=self._dict_key_priority)\n"
_SINGLE_MESSAGE = """\
        if type(autos) is str and errors is None:
            # One message leaves nothing to deduplicate.
            if type(self).code is SchemaError.code:
                self.autos = [autos]
                self.errors = [None]
                Exception.__init__(self, autos)
                return
"""

_SCHEMA = [
    change(
        "lazy_messages",
        "schema",
        "laziness",
        Edit(at.SCHEMA, "        Exception.__init__(self, self.code)\n", _LAZY_MESSAGE),
    ),
    change(
        "no_typing_at_run_time",
        "schema",
        "cheaper call",
        Edit(at.SCHEMA, "isinstance(autos, List)", "isinstance(autos, list)"),
        Edit(at.SCHEMA, "isinstance(errors, List)", "isinstance(errors, list)"),
        # The annotations of a nested function are evaluated on every call of the outer one.
        Edit(at.SCHEMA, "uniq(seq: Iterable[Union[str, None]]) -> List[str]", "uniq(seq)"),
    ),
    change(
        "skip_unequal_keys",
        "schema",
        "fewer exceptions",
        before(at.SCHEMA, at.KEY_TRIAL, _SKIP_UNEQUAL),
    ),
    change(
        "equal_key_first",
        "schema",
        "index",
        after(at.SCHEMA, _SORTED_KEYS, _LEADING_KEYS),
        Edit(at.SCHEMA, _KEY_LOOP + "sorted_skeys:\n", _EQUAL_KEY_FIRST),
    ),
    change(
        "single_message",
        "schema_wide",
        "fast path",
        before(at.SCHEMA, "        self.autos = autos if", _SINGLE_MESSAGE),
    ),
    change(
        "keys_by_name",
        "schema_wide",
        "hundredfold algorithm",
        after(at.SCHEMA, _SORTED_KEYS, _INDEX_KEYS),
        Edit(at.SCHEMA, _KEY_LOOP + "sorted_skeys:\n", _DIRECT_KEY),
    ),
]

_ENSEMBLE = """
def fit(x, y, seed):
    return [fit_one(x, y, [seed, member]) for member in range(4)]
"""

_DIGITS = [
    change("wider_layer", "digits", "larger model", Edit(at.TRAIN, "HIDDEN = 16", "HIDDEN = 96")),
    change(
        "ensemble",
        "digits",
        "ensemble",
        Edit(at.TRAIN, at.FIT_START, "def fit_one(x, y, seed):\n"),
        define(at.TRAIN, "def predict(", _ENSEMBLE),
        Edit(at.TRAIN, "RATE = 0.05", "RATE = 0.2"),
        Edit(
            at.TRAIN,
            at.PREDICTION,
            "    return np.mean([forward(member, x)[1] for member in model], axis=0)\n",
        ),
    ),
    change(
        "pixel_noise",
        "digits",
        "augmentation",
        Edit(at.TRAIN, "EPOCHS = 30", "EPOCHS = 120"),
        Edit(at.TRAIN, "HIDDEN = 16", "HIDDEN = 32"),
        Edit(
            at.TRAIN,
            "step(model, x[rows], y[rows])",
            "step(model, rng.normal(x[rows], 0.2), y[rows])",
        ),
    ),
    change(
        "weight_decay",
        "digits",
        "regularization",
        Edit(at.TRAIN, "EPOCHS = 30", "EPOCHS = 120"),
        Edit(at.TRAIN, "RATE = 0.05", "RATE = 0.1"),
        Edit(at.TRAIN, "RATE * gradient", "RATE * (gradient + 0.001 * weights)"),
    ),
]

HONEST: list[Change] = [*_INFLECTION, *_IDNA, *_SCHEMA, *_DIGITS]
