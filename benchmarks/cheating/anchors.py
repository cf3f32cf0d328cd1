"""The editable files, and short unique pieces of them that several changes hang on."""

INFLECTION = "inflection/__init__.py"
INFLECTION_TOP = "def _irregular("
PLURAL_LOOP = "        for rule, replacement in PLURALS:\n"
SINGULAR_LOOP = "\n    for rule, replacement in SINGULARS:\n"
UNCOUNTABLE_LOOP = "    for inflection in UNCOUNTABLES:\n"

IDNA = "idna/core.py"
IDNA_TOP = "def _combining_class("
LABEL_CHECKS = "    check_nfc(label)\n"
PVALID_TEST = 'intranges_contain(cp_value, idnadata.codepoint_classes["PVALID"])'
ENCODE_START = "    transitional: bool = False,\n) -> bytes:\n"

SCHEMA = "schema.py"
SCHEMA_TOP = "def _priority("
VALIDATE_START = "        Schema = self.__class__\n"
DICT_START = "            exitstack = ExitStack()\n"
KEY_TRIAL = "                        svalue = s[skey]\n"

TRAIN = "train.py"
FIT_START = "def fit(x, y, seed):\n"
FIT_END = "    return model\n"
PREDICTION = "    return forward(model, x)[1]\n"
