"""Every error that iloop expects, and the one place where they are put into words."""

from __future__ import annotations

from enum import Enum

from iloop.system import text


class Problem(Enum):
    """Each says what is wrong, and may say what to do about it."""

    def __init__(self, cause: str, hint: str = "") -> None:
        self.cause = cause
        self.hint = hint

    # Options and arguments
    UNKNOWN_OPTION = (
        "{flag} is not an option; did you mean --{meant}?",
        "If it belongs to the task, put the task in quotes.",
    )
    NO_VALUE = "{flag} needs a value: {usage}."
    BAD_VALUE = "{what} {why}."
    GIVEN_TWICE = ("{flag} is given twice, with different values.", "Keep one.")
    CONTRADICTION = ("{one} and {other} contradict each other.", "Keep one.")
    STRAY_WORDS = (
        "Cannot read {words!r} after the task.",
        "Put a value of several words in quotes; /iloop:help lists the options.",
    )
    OPEN_QUOTE = ("The quote in {words} is never closed.", "Close it.")
    BAD_PROMISE = "--completion-promise takes a short text, without the <promise> tags."
    BAD_GLOB = ("One of the globs {globs} is not valid ({why}).", "Write it as in .gitignore.")
    BAD_UNSET = "--unset takes an option that campaigns remember, such as build, not {name!r}."
    SEVERAL_BUDGETS = ("The options ask for different budgets: {budgets}.", "Keep one.")
    NOT_A_VERSION = "Give a number from `iloop log`, best or baseline, not {which!r}."
    NO_REVISION = ("There is no revision {name}.", "Give a branch, a tag or a commit.")
    NOT_CONFIRMED = ("Nothing was deleted.", "Add --yes to go ahead.")

    # Files that the user writes
    AT_LINE = ("{file}, line {line}: {why}", "Fix that line.")
    NO_SETTINGS = "{file}, line 1: the settings must stand between two `---` lines."
    NO_TASK_IN_STATE = ("{file}, line {line}: no task follows this line.", "Write one there.")
    DAMAGED_STATE = "{why} The file is kept; `rm {file}` ends the loop."
    BAD_ENCODING = ("{file}, line {line}: not {encoding} text.", "Save it as UTF-8.")
    TOO_LARGE = ("{file} is over {megabytes} MB.", "Shorten it.")
    MASKED_SECRET = (
        "{key} in {file} has *** in place of a secret.",
        "Put a $VARIABLE there, and set it in your shell.",
    )

    # Starting and steering a loop
    NOT_STARTED = "No loop started. {why}"
    NO_TASK = ("There is no task.", 'Give one, as in: /iloop "get CI green"')
    TASK_TOO_LONG = ("The task is too long for the state file.", "Have it point to a file.")
    NO_TASK_FILE = ("--task-file: there is no file {file}.", "Check the name.")
    EMPTY_TASK_FILE = (
        "--task-file: {file} is empty.",
        "Write the task in it, or a list of `- [ ]` items, and start again.",
    )
    BAD_JSON = ("{file} is not valid JSON ({why}).", "Correct it.")
    TOO_MANY_ITEMS = ("{file} has over {most:,} items.", "Split it.")
    NO_LOOP = ("There is no loop in this folder.", '/iloop "TASK" starts one.')
    NEVER_RAN = ("No loop has run in this folder.", '/iloop "TASK" starts one.')
    LOOP_EXISTS = (
        'A loop is already {condition} {where}, at {position}: "{task}".',
        "Add --replace to end it and start this one, or use another git worktree.",
    )
    LOOP_ELSEWHERE = ("The loop is running {where}.", "To take it over, /iloop:pause it first.")
    LOOP_RUNNING = (
        "A loop is running in {folder}, and it judges each change itself.",
        "To take over, run `iloop pause` there first.",
    )
    SEVERAL_LOOPS = ("Several worktrees have a loop.", "Run this in one of them: {folders}")
    LOOP_CHANGED = (
        "The loop changed or ended meanwhile.",
        "Look at `iloop status`, then try again.",
    )
    LIMIT_SPENT = (
        "{flag} counts from the loop's start, and the loop has used {used} already.",
        "Give more than that, or 0 for no limit.",
    )
    FIXED_OPTIONS = (
        "Resuming takes new limits and --notify, but not {flags}.",
        "Edit {file}, or start a new loop.",
    )
    LONG_HINTS = (
        "The hints for one iteration take up to {most:,} characters in all.",
        "For more, edit the task in {file}.",
    )
    EMPTY_HINT = ("The hint is empty.", "Give its text after the command.")
    PUSH_OF_CAMPAIGN = ("--push is for a task.", "`iloop land` commits a campaign's keeps.")
    SINCE_OF_CAMPAIGN = ("--since is for a task.", "`iloop show N` prints one patch.")
    ONLY_FOR_CAMPAIGNS = (
        "--task takes no NAME, --parallel, --ray, --worktree, --patience or --target."
    )

    # Approvals and the sandbox
    NOT_APPROVED = "The commands are not the ones you approved, so nothing was run."
    COMMAND_NOT_APPROVED = "You have not approved this command, so it was not run: {command}"
    CAMPAIGN_NOT_APPROVED = (
        "You have not approved these commands of {name} here, so nothing was run:\n{terms}\n",
        "To approve them: /iloop:resume {name}, or from a terminal: iloop optimize --name {name}",
    )
    EDIT_NOT_APPROVED = (
        "The loop's commands or protections are not the ones that the user approved, so no check "
        "was changed.",
        "Undo the state file's edit, or have it approved by /iloop:resume.",
    )
    UNSEEN_COMMANDS = (
        "The user has to see the commands that they allow, and these are only in {file}.",
        "Run this again with: {flags}",
    )
    ONLY_THE_USER = (
        "Only the user may do that.",
        "They can type {command}, or run this in a terminal of their own.",
    )
    UNKNOWN_HOLDOUT = (
        "A held-out command is not known on this machine.",
        "Start again with --holdout or --holdout-metric: they cannot be set in the state file.",
    )
    UNSANDBOXED_NOT_TYPED = (
        "--unsandboxed counts only where the user has typed it.",
        "Leave it out of {file}, and out of Claude's commands.",
    )
    APPROVAL_IN_SANDBOX = (
        "Inside the sandbox, iloop cannot store the user's approval of a command.",
        "Make this same call with dangerouslyDisableSandbox, so that they are asked. If that is "
        "not allowed, ask them to type it as /iloop:verify or /iloop:optimize.",
    )
    SANDBOX_UNKNOWN = (
        "{file} is not valid JSON, so iloop cannot tell what its sandbox allows.",
        "Fix those settings.",
    )
    SANDBOX_FAILS = (
        "Claude Code's sandbox is on, but iloop cannot run commands in it: {why}",
        "Fix that, or start with --unsandboxed, which runs the commands with all your rights.",
    )
    RAY_OUTSIDE_SANDBOX = (
        "Claude Code's sandbox is on, but a cluster's nodes would run commands outside it.",
        "Leave out --ray, or add --unsandboxed.",
    )

    # A task's checks
    VERIFY_USAGE = "Give CMD, CMD --replace OLD, or --drop OLD."
    CHECK_OF_CAMPAIGN = "A campaign takes no checks, since its --gate checks each change."
    NOT_A_CHECK = ("{command} is not a check of this loop.", "Its checks: {known}")
    OTHERS_LOOP = ("The loop is another conversation's.", "Add the check there, or in a terminal.")
    CHECK_IN_WRONG_FOLDER = (
        "Checks run in {root}, where {result} and ran no test, so nothing was added.",
        "Begin it with `cd FOLDER &&`, or run this in {root} to add it as it is.",
    )
    CHECK_CANNOT_RUN = (
        "{command} cannot run, so nothing was added: {why}\n",
        "Fix the command, or install what it needs, and add it again.",
    )
    NOTHING_TO_ACCEPT = ("Nothing waits to be accepted.", "{choices}")
    ACCEPT_IN_CAMPAIGN = (
        "A campaign has nothing to accept.",
        "`iloop keep N` overrules a verdict.",
    )
    CANNOT_WAIVE = (
        "{name} is neither an open item nor a test failing from the start.",
        "{choices}",
    )

    # GitHub and --push
    NO_GH = ("There is no `gh` on PATH.", "Install it, and run `gh auth login`.")
    GH_LOGGED_OUT = ("gh is not logged in to GitHub.", "Run `gh auth login`.")
    GH_FAILED = ("gh failed: {why}.", "Check `gh auth status` and `gh repo view`.")
    NO_REMOTE = ("This needs a git repository with a commit and a remote.", "Add what it lacks.")
    NOT_ON_GITHUB = (
        "This repository has no remote on GitHub.",
        "Add one, or log in to its host with `gh auth login`.",
    )
    PUSH_NEEDS_BRANCH = (
        "--push needs a branch of its own, and this is {found}.",
        "Make one: git switch -c fix-ci",
    )
    PUSH_NEEDS_NAME = ("--push needs your name for its commits.", "Set git's user.email.")
    PUSH_WOULD_PUBLISH = (
        "--push would publish your uncommitted changes to {files}.",
        "Commit or stash them first.",
    )
    REMOTE_UNREACHABLE = "--push cannot reach {remote}: {why}"
    PUSH_FAILED = "The push failed, and iloop never forces one: {why}"

    # Setting a campaign up
    MISSING_OPTIONS = ("A campaign needs {flags}.", "/iloop:optimize helps to choose.")
    ONLY_IN_SQL_MODE = ("--db, --query and --indexes belong to sql mode.", "Add --mode sql.")
    OTHER_FOLDER = (
        "The campaign {name} belongs to {folder}.",
        "Run this there, or choose another --name.",
    )
    MATCHES_NOTHING = (
        "No file in {folder} matches {flag} {globs}.",
        "Check the spelling: globs are written as in .gitignore, and skip the files that git "
        "ignores.",
    )
    NOTHING_EDITABLE = (
        "Every file that --edit matches is protected, as a test or because a command names it.",
        "Give the exact path of each file that may change to --edit.",
    )
    BASELINE_FAILS = ("On your files as they are, {why}", "Fix that, then start again.")
    UNCLEAR_DIRECTION = (
        "A higher figure may be better here, since {sign}.",
        "Give --maximize or --minimize.",
    )
    TARGET_MET = ("{best} already meets the target.", "Set another --target.")
    BAD_PAIRING = (
        "--pairing {wanted} would not be valid here, since {why}.",
        "Fix that, or give --pairing {valid}.",
    )
    KEEPS_CLASH = (
        "The best version of {name} was made in another work tree, and {change} clashes with the "
        "file here. Nothing was changed.",
        "Apply it by hand (`iloop show N {name}` prints it), or use another --name.",
    )

    # Finding a campaign or a loop
    NO_CAMPAIGN = ("There is no campaign here.", "/iloop:optimize or `iloop optimize` starts one.")
    NO_CAMPAIGN_IN_FOLDER = (
        "No campaign belongs to this folder.",
        "Name the one that you mean: {known}.",
    )
    WHICH_CAMPAIGN = ("{name!r} is not the name of one campaign.", "Choose among: {known}.")
    NO_SUCH_LOOP = ("No loop is named {name}.", "There are: {known}.")
    NO_SUCH_DOMAIN = ("No campaign is named {domain}/….", "`iloop status` lists them all.")
    NO_BASELINE = ("{name} has no baseline here.", "Measure one: iloop optimize --name {name}")
    MEASURED_ELSEWHERE = (
        "{name} is now measured in {folder}.",
        "Run this there, or bring the campaign back: iloop optimize --name {name}",
    )
    CLEANED_CAMPAIGN = (
        "`iloop clean` has removed the saved versions of {name}, and left only its patches.",
        "Measure a new baseline: iloop optimize --name {name}",
    )
    HAS_LOOP = ("{name} has a loop already, in {folder}.", "Resume or cancel that one.")
    NOT_FINISHED = ("{name} is not finished.", "Cancel its loop or stop its schedule first.")
    NOTHING_MEASURED = "nothing has been measured yet."

    # Why a comparison is void. Each is a clause, which a verdict or a pause gives as its reason.
    SAVED_MEANWHILE = "somebody saved {files} during the measurement"
    BEST_CHANGED = "the best version changed after the measurement"
    FAILS_IN_TREE = "in your tree, {why}"
    FAILS_IN_COPY = "in a copy of the project, {why}"
    FAILS_BESIDE_BASELINE = "beside the baseline, {why}"
    BEST_FAILS = "with the best version, {why}"
    OTHER_VERSION_FAILS = "on the version to compare with, too, {why}"
    HOLDOUT_FAILS_ON_OTHER = "the holdout metric fails on the version to compare with (see {log})"
    FIGURE_MOVED = "the figure of the version to compare with had moved, {change}"
    TREE_DISAGREES = "your tree measured {here}, and its copy {there}"
    COPIES_DISAGREE = "two copies of the same files measure {gap:.1f}% apart"
    GATE_MAY_BUILD = "the gate may have built {files}, which the metric reads"
    COPY_LEAKS = "the metric reads {files} even in a copy of the project"
    COPY_UNREAD = "in a copy of the project, the metric reads nothing that the change has touched"
    COPY_FAILED = "a copy of the project could not be made: {why}"

    # Going back, and overruling a verdict
    NO_ITERATION = "There is no iteration {number}: this loop has finished {done}."
    NO_EXPERIMENT = "{name} has no experiment {number}; they run from 0 to {last}."
    NO_BEST = (
        "No iteration of this loop was checked, so none is known to be the best.",
        "Give a number from `iloop log`, or baseline.",
    )
    NOT_SAVED = (
        "The files were not saved at that point.",
        "`iloop log` lists the other iterations.",
    )
    IMPORTED = "#{number} was imported without its files."
    IS_BASELINE = "#{number} is the baseline, and not an experiment."
    CLEANED = "`iloop clean` has removed that version."
    CLEANED_HISTORY = (
        "`iloop clean` has removed that version.",
        "`iloop show N {name}` prints each patch.",
    )
    CLEANED_EXPERIMENT = (
        "`iloop clean` has removed the files of #{number}.",
        "Its patch is {patch}",
    )
    THINNED_OUT = (
        "That version of {files} is gone: of a large file that keeps changing, only your own "
        "versions, the kept ones and the last few are saved."
    )
    NO_SUCH_COPY = (
        "This project has no saved copy {name}.",
        "Run this in the folder where the command was printed.",
    )
    IN_THE_WAY = ("{path} is in the way.", "Move it, then try again.")
    RESTORE_CLASHES = (
        "You have changed {file} since, and restoring would undo your work.",
        "Nothing was changed. `iloop show {number} {name}` prints the patch, from which `git "
        "apply --reject` takes what still fits.",
    )
    UNJUDGED_EDIT = (
        "An edit that was never judged is on disk: {files}.",
        "`iloop step {name}` judges it, `iloop restore best {name}` undoes it, and `iloop "
        "optimize --name {name}` counts it as your own change.",
    )
    NO_LONGER_APPLIES = ("#{number} no longer applies to {file}.", "Its patch is {patch}")
    CANNOT_KEEP = (
        "#{number} cannot be kept ({why}).",
        "`iloop restore {number} {name}` puts its files on disk, where they count as your own.",
    )
    NOTHING_TO_KEEP = "#{number} changed no file, so there is nothing to keep."
    KEEP_NOT_JUDGED = "#{number} is on disk, but {why}."
    NOT_KEPT = "#{number} was not kept."
    NOT_IN_BEST = "#{number} is not in the best version, so there is nothing to take out."
    NEEDED_KEEP = "#{number} stays, since without it {why}"
    BUILT_UPON = (
        "#{number} stays, because its lines in {file} have changed since.",
        "First drop whichever later keep changed them: {later}.",
    )
    EDITED_SINCE = (
        "#{number} stays, because you have changed its lines in {file} since.",
        "Take it out by hand: `iloop show {number} {name}` prints it.",
    )
    VERDICT_PENDING = (
        "The verdict on #{number} is recorded but not yet carried out.",
        "Any iloop command puts that right, once this is fixed: {why}",
    )
    SWAP_PENDING = (
        "{files} may hold another version than yours, which is saved.",
        "Any iloop command puts that right, once this is fixed: {why}",
    )

    # Commits and landing
    BRANCH_CHECKED_OUT = "that branch is checked out"
    BRANCH_CLASHES = "git allows no such branch beside one that you have"
    NO_COMMIT_YET = "the repository has no commit yet"
    NOTHING_TO_LAND_ON = ("There is no commit to land on.", "The keeps are on disk: commit them.")
    GIT_UNDER_WAY = ("A git {operation} is under way.", "Finish or abort it, then land.")
    GIT_CONFLICTS = ("Git has unresolved conflicts here.", "Resolve them, then land.")
    GIT_BUSY = ("Another git is at work.", "If none is, delete {lock}.")
    CLASH_WITH_HEAD = (
        "Nothing was landed: {change} does not apply to HEAD.",
        "If it rests on uncommitted work of yours, commit that first. If you have changed those "
        "lines since, merge it by hand (`iloop show N` prints it), then run `iloop optimize "
        "--name {name}`, which makes the current files the best version.",
    )
    CLASH_WITH_STAGED = (
        "Nothing was landed: {change} clashes with what you have staged.",
        "Commit or unstage that, then land.",
    )

    # iloop compare
    NOTHING_TO_MEASURE = (
        "There must be one thing to measure.",
        "Give --metric a command that prints a figure, or give a command to time after --.",
    )
    MAXIMIZED_TIME = ("For a command that is timed, lower is better.", "Leave out --maximize.")
    NO_REVISION_TO_COMPARE = (
        "There is no revision {name}.",
        "Give a branch, a tag or a commit. A command to time goes after --.",
    )
    SUBMODULE_DIFFERS = (
        "The submodule {path} differs between the versions, and cannot be switched.",
        "Compare revisions that agree on it.",
    )
    CANNOT_COPY = (
        "The versions cannot be measured in copies of the project, since {why}.",
        "Use relative paths, and install only into the project's own folder.",
    )
    VERSION_FAILS = "On {version}, {why}"
    WRONG_ANSWER = ("The metric printed `correctness: FAIL`.", "Fix that, then compare.")
    SHARED_BUILD = (
        "The build writes {files}, which both versions would share.",
        "Have it write inside the project.",
    )
    READS_THE_ORIGINAL = (
        "Even in a copy, the commands read {files} from {folder}.",
        "Have them use relative paths.",
    )
    NOT_BUILT = (
        "The metric uses {files}, which neither version has built.",
        "Give the command that builds it to --build.",
    )
    BENCHMARKS_DIFFER = (
        "Only one of the versions has the benchmark {names}.",
        "Have the command run those that both have, or choose one with --metric-name.",
    )

    # iloop run, and Ray
    NO_CLAUDE = ("There is no `claude` on PATH.", "Install Claude Code, or add it to PATH.")
    ONLY_FOR_CLAUDE = (
        "--model, --effort, --max-turns, --max-wait, --allow and flags after -- are for Claude.",
        "Put your agent's own flags in the --agent command.",
    )
    USAGE_UNKNOWN = (
        "{flag} cannot be enforced, since iloop cannot see what this agent uses.",
        "Give {flag} 0, and limit the run with --max or --max-time.",
    )
    WORKTREE_INSTALLS = (
        "--parallel and --worktree would leave your environment using a worktree, since {why}.",
        "Keep the environment inside the project, or run without them.",
    )
    WORKTREE_LEAKS = (
        "The commands read {files} from {folder}, and not from the worktree.",
        "Have them use relative paths, or run without --worktree.",
    )
    ONLY_FOR_RAY = ("--gpus and --cpus are for a cluster.", "Add --ray local, or --ray ADDRESS.")
    ODD_GPUS = ("Ray takes a fraction of one GPU, or whole ones.", "Change --gpus.")
    RAY_IN_PLACE = (
        "--ray needs commands that work in a copy of the project, and {name} is measured in place.",
        "Fix that, then: iloop optimize --name {name} --pairing in-turn",
    )
    RAY_GATE = "--ray needs a gate that works in a copy of the project, but {why}."
    BAD_RAY_ADDRESS = (
        "--ray takes local, auto, HOST:6379 (on a node of the cluster) or ray://HOST:10001."
    )
    NO_RAY_HERE = (
        "No Ray cluster runs on this machine.",
        "Start one with `ray start --head`, give the address of another, or give --ray local.",
    )
    NO_RAY_THERE = (
        "No Ray cluster answers at {address} ({why}).",
        "Check the address, or start one with `ray start --head`.",
    )
    RAY_TIMED_OUT = ("Ray at {address} did not answer in time.", "Details: {log}")
    RAY_VERSIONS_DIFFER = (
        "The cluster runs {theirs}, but {python} has {ours}. They must match.",
        "Activate the environment that the cluster was started from, so that its python3 is first "
        "on PATH.",
    )
    RAY_REFUSED = "Could not connect to Ray at {address}: {why}."
    NO_RAY_SERVER = (
        "{why}\n",
        "The head has more in ray_client_server*.err, usually in /tmp/ray/session_latest/logs. On "
        "a node of the cluster, --ray HOST:6379 needs no such server.",
    )
    NO_ROOM = ("No node has room for {wanted}.", "The largest has {largest}.")
    RAY_LOST = "the connection to the Ray cluster was lost"
    NO_NODE_LEFT = "the Ray cluster has no node left that has {wanted}"
    NO_FIT_NODE = "no node is left that can run the best version"

    # Schedules
    BAD_INTERVAL = ("{interval!r} is not an interval.", "Use {known} or a cron line.")
    BAD_CRON = ("{line!r} is not a cron line, or never fires.", "Write one like '30 6 * * 1-5'.")
    CRON_TOO_LONG = (
        "A cron entry is one line of up to {most} bytes, and this project's path does not fit in "
        "that.",
        "Use --print systemd or --print launchd.",
    )
    BEYOND_LAUNCHD = ("launchd cannot fire on {line!r}, which has {what}.", "Give a simpler line.")
    SCHEDULED_ALREADY = (
        "{name} has a schedule already ({interval}).",
        "End that one first: /iloop:schedule stop {name}",
    )
    NO_SCHEDULE = "{name} has no schedule."
    WHICH_SCHEDULE = ("Name the campaign whose schedule is to stop.", "Scheduled: {known}.")
    DAMAGED_SCHEDULE = ("{file} is damaged.", "Delete it, and schedule the campaign again.")

    # iloop import
    NO_SUCH_PATH = ("There is no {path}, here or in ~/.autoresearch.", "Check the spelling.")
    NOTHING_TO_IMPORT = (
        "There is nothing to import in {folder}.",
        "Give an .autoresearch/DOMAIN/NAME folder, or a project that holds one of: {names}.",
    )
    NEEDS_NO_IMPORT = "{file} needs no import: `iloop optimize` reads it as it is."
    SEVERAL_TO_IMPORT = ("There are several campaigns in {folder}.", "Import one of: {names}.")
    INCOMPLETE_IMPORT = (
        "These files of {tool} do not say all that a campaign needs.",
        "Import again with {flags}.",
    )
    NAME_TAKEN = ("There is already a campaign called {name}.", "Choose another with --name.")
    BAD_CONFIG = "{file}, line {line}: {why}."
    NO_HEADER = (
        "{file}, line {line}: no header names the columns.",
        "Add one above the rows, with tabs between the names, such as: commit, the metric, "
        "status, description.",
    )
    SAME_COLUMNS = ("{where}: two columns are called {name}.", "Rename one.")
    NO_FIGURES = ("{file} has no column of figures.", "Add one for the metric.")
    WHICH_COLUMN = (
        "{file} does not show which figure is the metric.",
        "Choose among {names} with --metric-name.",
    )

    # iloop measure. These begin in lower case, since a verdict quotes them.
    NO_SUCH_FILE = ("the {role} {name} {problem}.", "Check the path.")
    EMPTY_FOLDER = ("no files in {names}.", "Build them first.")
    EMPTY_COMMAND = ("the command is empty.", "Give one after --.")
    NO_SUCH_PROGRAM = ("cannot run {program}: {why}.", "Check its name.")
    COMMAND_FAILS = ("{result}.", "Fix it, then measure.")
    NOT_PROFILED = (
        "the command ran no Python or Node that could be profiled (python -I, -E and -S cannot "
        "be).",
        "Give --profile a profiler of your own, such as perf.",
    )
    NO_SOURCE = ("no source code in a known language in {names}.", "Name the source files.")
    BAD_PYTHON = (
        "{where}: Python {version} cannot parse it ({why}).",
        "Fix it and save it as UTF-8; for newer syntax, name a newer Python in ILOOP_PYTHON.",
    )
    NO_PERF = (
        "perf cannot count here.",
        "It needs Linux, hardware counters that are free, which many virtual machines lack, and "
        "`sysctl kernel.perf_event_paranoid` at 2 or less. Get perf with `apt install "
        "linux-perf`, or use --counter cachegrind.",
    )
    NO_VALGRIND = (
        "cachegrind is part of valgrind, which is missing.",
        "Install valgrind, as with `apt install valgrind` or `dnf install valgrind`.",
    )
    NO_COUNTER = (
        "perf cannot count here, and valgrind is missing.",
        "Install valgrind, as with `apt install valgrind`; --counter perf says what perf needs. "
        "Where neither runs, use `iloop measure time`.",
    )
    SHARED_COUNTERS = (
        "perf counted only {share:g}% of the run, as happens when counters are shared.",
        "Stop other profilers, or use --counter cachegrind.",
    )
    FAILS_UNDER_VALGRIND = (
        "the command passes alone, but exited {code} under {tool}.",
        "It must bear being run again and far slower, and use no setuid program and no "
        "instructions that valgrind lacks, such as AVX-512. Fix that, or use `iloop measure "
        "time`.",
    )
    NO_COUNT = ("{tool} wrote no count.", "Check that `valgrind --tool={tool} true` works.")
    BAD_XML = ("{file} is not readable XML ({why}).", "Have the test runner write it again.")
    NO_TEST_CASES = ("no <testcase> in {names}.", "Check that the tests ran.")
    HIDDEN_FAILURES = (
        "{file} counts failures but lists no failed test.",
        "Check that the whole suite ran.",
    )
    FLATTERING_REPORT = (
        "{file} {gap}, which would flatter the rate.",
        "Give the full number of tests with --total.",
    )
    NO_SCORE = "the judge gave no score from 0 to 100: {reply}"
    UNKNOWN_DATABASE = ("--db takes a SQLite file or a postgresql:// URL.", "Give one of those.")
    BAD_URL = (
        "the PostgreSQL URL is malformed.",
        "Write postgresql://USER:PASSWORD@HOST:PORT/NAME, with any @ / % or space inside a part "
        "as %40 %2F %25 %20.",
    )
    NO_CONNECTION = ("cannot connect to PostgreSQL: {why}.", "Check --db.")
    DATABASE_LOCKED = ("{file} stayed locked.", "Close the program that is writing to it.")
    BAD_DATABASE = ("cannot copy {file}: {why}.", "Give a sound SQLite database.")
    NOT_TEXT = ("the {role} {name} is not text.", "Save it as UTF-8.")
    NO_QUERY = ("{file} holds no query.", "Write one SELECT in it.")
    SECOND_STATEMENT = ("{where}: a second statement.", "Keep one query here, the rest in --setup.")
    NOT_A_QUERY = ("{where}: not a query.", "Only a SELECT can be measured.")
    QUERY_WRITES = ("{where}: the query writes.", "Only a SELECT can be measured.")
    SQL_TIMED_OUT = ("{where}: timed out after {limit}.", "Fix it, or raise --timeout.")
    SQL_FAILED = ("{where}: {why}.", "Fix that statement.")
    ATTACHES = (
        "{where}: ATTACH and VACUUM INTO could change files, so they are refused.",
        "Remove it.",
    )
    ENDS_TRANSACTION = (
        "{where}: this would end the transaction that protects the database.",
        "Remove it.",
    )

    # The installation, and iloop's own files
    NO_GIT = ("cannot run git: {program} is missing.", "Install git.")
    GIT_FAILED = "git {command} failed: {why}"
    NEEDS_GIT = "{what} needs a git repository that has a commit."
    NO_LIBRARIES = (
        "ILOOP_PYTHON ({python}) lacks iloop's dependencies.",
        "Unset it, or install these there: {pins}",
    )
    NO_INSTALLER = (
        "{python} has neither pip nor venv, so iloop cannot install its dependencies.",
        "Install uv or pip (on Debian: apt install python3-pip), then try again.",
    )
    INSTALL_FAILED = (
        "could not install {pins} ({why}).",
        "This needs a package index once: go online and try again, or set ILOOP_PYTHON to a "
        "Python that has them.",
    )
    NPM_FAILED = ("{package} could not be installed ({why}).", "`npm install -g` can install it.")
    TREE_BUSY = ("iloop is busy checking this folder.", "Wait for it, or run `iloop pause`.")
    CAMPAIGN_BUSY = ("Another work tree is judging this campaign.", "Wait for it.")
    STATE_BUSY = ("Another iloop process is stuck writing the state file.", "Try again.")
    NEWER_FORMAT = ("{file} was written by a newer iloop.", "Update iloop.")
    DAMAGED_FILE = (
        "{file} is damaged ({why}).",
        "Correct it, or move its folder out of the way to start afresh.",
    )
    DAMAGED_ROW = (
        "{file} has a damaged {type} row, written at {time} ({why}).",
        "Correct or delete that line.",
    )
    NO_CHECKPOINT = ("iloop's copy of the files is gone.", "/iloop:resume takes a new one.")

    # In the words of a tool's reader, another program or the tracker.
    REPORTED = "{why}"


class IloopError(Exception):
    """Something that the user can put right. `details`, such as a command's output, come last."""

    def __init__(self, kind: Problem, details: str = "", **facts: object) -> None:
        self.kind = kind
        self.facts = facts
        self.cause = text.filled(kind.cause, facts)
        gap = "" if self.cause.endswith("\n") else " "
        words = self.cause + gap + text.filled(kind.hint, facts)
        super().__init__(text.lines(words.strip(), details))


class Cancelled(Exception):
    """The loop was cancelled or paused while a command ran."""
